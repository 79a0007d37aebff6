#!/bin/sh
# Trains the default VQA model on two nodes of eight GPUs. From the checkout: sbatch examples/slurm.sbatch
# Further words go to `fit`: sbatch examples/slurm.sbatch --model.captioner=runs/RUN/checkpoints/best.ckpt
#SBATCH --job-name=vqa-enrich
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=5
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the run saves and stops, and the job goes back into the queue.
#SBATCH --signal=TERM@120

# On a disk that the nodes share, all devices fill one cache together.
export VQA_ENRICH_CACHE="${VQA_ENRICH_CACHE:-$PWD/runs/cache}"

# A requeued job keeps its id, and so goes on in its folder. RUN names the folder of an earlier job instead.
srun .venv/bin/vqa-enrich fit --config conf/vqa/default.yaml --resume "${RUN:-runs/job-$SLURM_JOB_ID}" \
    --trainer.num_nodes="$SLURM_NNODES" --trainer.devices="$SLURM_NTASKS_PER_NODE" "$@"
status=$?

# --requeue covers pre-emption, and not the time limit. `scancel` ends this script before it gets here.
if [ "$status" -eq 143 ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
