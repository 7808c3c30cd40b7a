# The weights that `mszoo weights` lists for this model. docs/weights.md explains the keys.

shipped:layers:
  score: end-point error 3.50 on three clean Sintel pairs
  licence: Apache-2.0; trained on CID22 (CC BY-SA 4.0), whose share-alike term may extend to the weights

published:raft_large:
  score: end-point error 1.82 on Sintel's clean test split, which only Sintel's server can score
  licence: none is stated for the weights; torchvision's code is BSD-3-Clause
  size: 21.1 MB
  url: https://download.pytorch.org/models/raft_large_C_T_SKHT_V2-ff5fadd5.pth
  checksum: sha256=ff5fadd5
  check: --data_dir Sintel --submission sintel_flow

published:raft_small:
  score: end-point error 1.99 on Sintel's clean training split
  licence: none is stated for the weights; torchvision's code is BSD-3-Clause
  size: 4.0 MB
  url: https://download.pytorch.org/models/raft_small_C_T_V2-01064c6d.pth
  checksum: sha256=01064c6d
  check: --data_dir Sintel
