# The weights that `mszoo weights` lists for this model. docs/weights.md explains the keys.

shipped:people:
  score: ap50 0.535 on 196 images of COCO's val2017
  licence: Apache-2.0; trained on COCO, some of whose images are non-commercial
  thresholds: {min_score: 0.9}
