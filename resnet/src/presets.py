"""Named recipes for --preset. Each lists the options that differ from the defaults in config.py."""

PRESETS: dict[str, dict[str, object]] = {
    # Taken when there is no --data_dir.
    "demo": {
        "width": 16,
        "image_size": 32,
        "global_batch_size": 32,
        "num_steps": 300,
        "max_warmup_steps": 30,
        "print_freq": 50,
        "val_freq": 100,
    },
    # Taken when there is a --data_dir and --pre_trained.
    "finetune": {
        "freeze_bn": True,
        "optimizer": "adamw",
        "lr": 1e-4,
        "weight_decay": 0.01,
        "global_batch_size": 16,
        "num_steps": 200,
        "max_warmup_steps": 20,
        "print_freq": 20,
        "val_freq": 100,
    },
    # A narrow network for a few thousand images of CIFAR-10.
    "cpu": {
        "width": 16,
        "stem": "3x3",
        "image_size": 32,
        "crop_fraction": 1.0,
        "min_area": None,
        "epochs": 10,
        "max_warmup_steps": 50,
    },
    "cifar10": {
        "stem": "3x3",
        "image_size": 32,
        "crop_fraction": 1.0,
        "min_area": None,
        "lr": 0.1,
        "global_batch_size": 128,
        "epochs": 200,
    },
    # The recipe of torchvision's IMAGENET1K_V1 weights.
    "imagenet": {
        "backbone": "resnet50",
        "min_area": 0.08,
        "lr": 0.1,
        "lr_schedule": "step",
        "weight_decay": 1e-4,
        "global_batch_size": 256,
        "val_freq": 5000,
        "save_freq": 5000,
    },
}
