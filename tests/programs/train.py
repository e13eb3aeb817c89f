"""Train for six steps with PyTorch Lightning. The first run stops after three, until the job is requeued.

Each task writes what it does to the file `rank-N`.
"""

import os
import signal
import time

# The warning of the time limit would kill a task that is still loading PyTorch. It is also held back until every
# task is between the same two steps, because Lightning's handler waits for all of them.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

import pytorch_lightning
import torch
from pytorch_lightning.plugins.environments import SLURMEnvironment

RESTARTS = int(os.environ.get("SLURM_RESTART_COUNT", "0"))


class Model(pytorch_lightning.LightningModule):
    """A model with one weight, which each step raises by 1."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1)

    def training_step(self, batch):
        return -self.weight.sum()

    def on_train_start(self):
        self.report("starts")

    def on_train_batch_end(self, *_):
        if RESTARTS == 0 and self.global_step == 3:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
            while not self.trainer.received_sigterm:
                time.sleep(0.05)

    def on_train_end(self):
        self.report("ends")

    def report(self, event):
        run = f"job {os.environ['SLURM_JOB_ID']}, restart {RESTARTS}"
        with open(f"rank-{self.global_rank}", "a") as file:
            print(f"{run}: {event} at step {self.global_step} with weight {self.weight.item():g}", file=file)


slurm = SLURMEnvironment(auto_requeue=True)
# The tasks meet through a file. By default they would listen on every interface and look up a node's name.
torch.distributed.init_process_group(
    "gloo",
    init_method=f"file://{os.getcwd()}/meeting-{RESTARTS}",
    rank=slurm.global_rank(),
    world_size=slurm.world_size(),
)
trainer = pytorch_lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    num_nodes=2,
    devices=1,
    plugins=[slurm],
    max_steps=6,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Model(), torch.utils.data.DataLoader(range(100)))
