# JupyterHub's batchspawner starts, polls and stops a server, and notices one that ends by itself.
# uses: batchspawner_hub.py batchspawner_server.py
# timeout: 180
need_python batchspawner
hub() { python3 batchspawner_hub.py "$@"; }

hub start --partition=debug --nodelist=compute-3
id=$(squeue -h --me -o %i)
queued "$id" '%j %P %l %C %m'
hub poll
hub ask
hub stop
hub poll
wait_state "$id" CANCELLED

echo "a server that ends by itself:"
hub start --partition=debug --nodelist=compute-3
id=$(squeue -h --me -o %i)
hub shut-down
wait_end "$id"
hub poll
state "$id"
tail -n 1 "jupyterhub_slurmspawner_$id.log"
