
## The monthly note about jobs that ask for far more than they use

usage-note-subject = Seus jobs poderiam começar mais cedo se pedissem menos
usage-note = Desde { $first_day }, alguns dos seus jobs pediram repetidamente muito mais do que usaram. Um pedido menor cabe em mais brechas, então começa mais cedo e deixa o resto para os outros.
usage-note-series = { $jobs } jobs como “{ $name }” (job { $id })
usage-note-time = Eles pediram um tempo de { $asked }, e o mais longo durou { $used }.
usage-note-cpus = Eles tiveram { $asked } CPUs, e nenhum ocupou mais de { $used } em média.
usage-note-memory = Eles tiveram { $asked } de memória, e nenhum usou mais de { $used }.
usage-note-gpus = As GPUs ficaram ocupadas no máximo { $percent }% do tempo. Verifique se o programa realmente as usa.
usage-note-request = Este pedido teria bastado para cada um deles, com folga. Use todas as suas linhas, no lugar das mesmas opções:
usage-note-footer = Isto é só um conselho, e nada foi alterado. Se os seus próximos jobs tiverem mais a fazer, continue pedindo mais. Você recebe esta nota no máximo uma vez por mês.
