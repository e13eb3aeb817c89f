bound() {
  echo "$*"
  salloc -Q -p l40s -n4 --gres=gpu:2 srun -l "$@" printenv CUDA_VISIBLE_DEVICES | sort | paste -sd ' '
}
bound -n2 --gpu-bind=map_gpu:1,0
bound -n2 --gpu-bind=mask_gpu:0x3,0x2
bound -n4 --gpu-bind=single:2
bound -n2 --gpu-bind=per_task:1
job_output -p l40s --gpus=2 --ntasks-per-gpu=2 --wrap 'srun -l printenv CUDA_VISIBLE_DEVICES | sort'
