# The weights that `mszoo weights` lists for this model. docs/weights.md explains the keys.

shipped:joints:
  score: ap 0.433 on 160 persons of COCO's val2017, from ground-truth boxes
  licence: Apache-2.0; trained on COCO, some of whose images are non-commercial

published:simple_baselines_coco:
  score: ap 0.723 on COCO's val2017, from ground-truth boxes
  licence: Apache-2.0; its publisher adds "only for research and education purposes"
  url: https://download.mindspore.cn/models/r1.10/simplebaselines_ascend_v1100_coco2017_research_cv_mAP72.29.ckpt
  checksum: sha256=31ad53e844b3a5301b8663e9b228c4eecdb904494ab605a1e9886f3956fbd00c
  check: --data_dir coco

published:simple_pose_coco:
  score: ap 0.70 on COCO's val2017, from a detector's boxes
  licence: Apache-2.0; its publisher adds "only for research and education purposes"
  url: https://download.mindspore.cn/models/r1.10/simplepose_ascend_v1100_coco2017_official_cv_acc70.ckpt
  checksum: sha256=206c944b9a756c17475c97864469cfb3c5e56b8737ecf6dccaf544b9fc75f0df
  check: --data_dir coco --boxes COCO_val2017_detections_AP_H_56_person.json
