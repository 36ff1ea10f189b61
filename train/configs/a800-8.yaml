# One machine with eight GPUs: accelerate launch --config_file train/configs/a800-8.yaml -m train.stage2 ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 8
mixed_precision: "no"  # the trainer's own --precision decides, and is bfloat16 on these cards
use_cpu: false
