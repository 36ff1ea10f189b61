# Two machines with eight GPUs each and a shared file system. On each, with RANK 0 or 1:
#   accelerate launch --config_file train/configs/a800-2x8.yaml --machine_rank RANK --main_process_ip FIRST_MACHINE -m train.stage2 ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: "no"  # the trainer's own --precision decides, and is bfloat16 on these cards
use_cpu: false
