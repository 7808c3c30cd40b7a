"""Named recipes for --preset. Each lists the options that differ from the defaults in config.py."""

PRESETS: dict[str, dict[str, object]] = {
    # Taken when there is no --data_dir.
    "demo": {
        "width": 32,
        "hidden_size": 32,
        "row_width": 256,
        "lr": 4e-3,
        "global_batch_size": 8,
        "num_steps": 400,
        "max_warmup_steps": 30,
        "val_freq": 200,
    },
    # Taken when there is a --data_dir and --pre_trained.
    "finetune": {
        "lr": 5e-4,
        "global_batch_size": 8,
        "num_steps": 600,
        "max_warmup_steps": 30,
        "val_freq": 200,
    },
    # Learns from a small real dataset in under 20 minutes on two cores.
    "cpu": {
        "global_batch_size": 8,
        "num_steps": 3000,
    },
    # The recipe of the shipped weights. weights/README.md has its command.
    "latin": {
        "rendered": 0.72,
        "uncased_fraction": 0.6,
        "ignore": ("case", "spaces", "punctuation"),
        "amp_level": "O2",
        "global_batch_size": 16,
        "num_steps": 18000,
        "print_freq": 250,
        "val_freq": 2000,
    },
}
