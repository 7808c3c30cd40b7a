"""Contrastive pre-training of a ResNet: MoCo v1 and v2, and AVA."""
