decimal-mark = ,

## Por que um job terminou

because = : { $cause }
signal-named = o sinal { $number } ({ $name })
signal-numbered = o sinal { $number }
signal-memory = { $signal }, o que significa que acessou memória que não é sua
signal-abort = { $signal }, que um programa emite ao detectar uma falha interna
signal-instruction = { $signal }, o que costuma significar que foi compilado para outro tipo de CPU
signal-arithmetic = { $signal }, o que costuma indicar uma divisão por zero
signal-kill = { $signal }, que pessoas e programas enviam para encerrar um processo na hora
why-killed = Foi encerrado ao receber { $signal }.
why-warned = Foi encerrado pelo aviso que pediu com --signal, porque nada nele captura esse sinal.
    .portal = Foi encerrado pelo sinal de aviso que pediu, porque nada nele captura esse sinal.
next-catch = Capture o sinal (em um script, com trap) ou retire --signal.
    .portal = Capture o sinal no script com trap, ou retire a opção --signal do script ou de “Mais opções”.
why-not-runnable = Saiu com o código 126, que o shell dá para um arquivo que não pode executar.
why-not-found = Saiu com o código 127, que o shell dá para um comando que não encontra.
why-program-killed = Saiu com o código { $code }, que o shell dá quando um programa é encerrado ao receber { $signal }.
why-gave-up = O programa terminou com o código de saída { $code }; o cluster não o interrompeu.
why-build-failed = A compilação falhou, por isso o programa não rodou.
why-source-failed = O programa terminou com o código 1, ou foi interrompido por um erro como um ponteiro nulo. O fim da saída diz qual foi o caso.
why-app-not-listening = Ele ainda não escuta em `{ $place }`. Se o log mostra que ele iniciou, está escutando em outro lugar; avise a equipe.
why-setuid = A saída cita um programa que precisa de direitos setuid, como sudo, podman sem root ou sshfs. Os jobs não os recebem aqui, a menos que um administrador defina allow_setuid em [worker].
why-trapped = O módulo WASI falhou{ $because }
why-not-started = Não foi possível iniciar o programa{ $because }
why-deadline = Ele não pôde começar a tempo de terminar dentro do prazo.
why-filled-disk = O nó o interrompeu{ $because }
next-scratch = Grave menos, ou reserve o espaço em $TMPDIR com --tmp=TAMANHO.
    .portal = Grave menos, ou reserve o espaço em $TMPDIR acrescentando --tmp=TAMANHO em “Mais opções”.
why-output-disk = O disco com o arquivo de saída ficou cheio durante a execução, então pode faltar parte da saída.
why-output-quota = A cota de disco do dono ficou cheia durante a execução, então pode faltar parte da saída.
next-free-space = Libere espaço e confira os resultados. Se estiverem incompletos, submeta-o de novo.
next-mend = Corrija isso e submeta de novo, com os mesmos recursos.
next-deadline = Submeta de novo com um --deadline mais tarde.
    .portal = Submeta de novo com um prazo maior.
why-struck = Foi interrompido pelas regras do laboratório: { $cause }
why-cancelled-by = { $by } o cancelou.
why-abandoned = Foi cancelado quando seu srun ou salloc terminou.
    .portal = Foi cancelado quando o comando de terminal que o iniciou terminou.
why-cancelled = Foi cancelado{ $because }
next-appeal = Se foi um engano, avise a equipe: turno ticket open --kind appeal --job { $id }
    .portal = Se foi um engano, envie um recurso à equipe.
next-if-wanted = Submeta de novo se ainda precisar dele.
next-check-output = Ele pode ter terminado sem que o nó avisasse. Veja primeiro a saída: turno logs { $id }
    .portal = Ele pode ter terminado sem que o nó avisasse. Veja primeiro a saída.
why-node-failed = O nó falhou{ $because } A culpa não é do job.
next-as-it-is = Submeta de novo como está, e avise um administrador se isso se repetir.
next-allow-requeue = Submeta de novo; sem --no-requeue, um job assim é repetido sozinho.
    .portal = Submeta de novo. Ele não foi repetido sozinho, porque não tem permissão para voltar à fila.
why-preempted = Cedeu o lugar a outro job{ $because }
next-not-preemptible = Submeta com sbatch --requeue para que rode de novo, ou a uma partição sem preempção.
    .portal = Submeta de novo e permita que ele volte à fila quando ceder o lugar, ou escolha uma partição sem preempção.
why-before = Antes disso: { $cause }.
next-terminal = As últimas mensagens foram para o terminal do srun; procure a falha lá.
    .portal = As últimas mensagens foram para o terminal que o iniciou. Procure a falha lá.
next-output = Procure a falha no fim da saída: { $command }
    .portal = Procure a falha no fim da saída. Depois corrija-a e submeta o job de novo.
next-fix-source = Leia as mensagens do compilador, começando pelo primeiro erro: { $command }
    .portal = Leia abaixo as mensagens do compilador, começando pelo primeiro erro. Depois edite o código e submeta-o de novo.
next-slurm-output = Ele rodou no Slurm, que não registrou o nome do arquivo de saída. Procure em { $directory }.
why-reservation = Foi interrompido quando a reserva { $name } acabou.
next-reservation = Submeta mais cedo dentro da reserva, ou sem --reservation.
    .portal = Submeta mais cedo dentro da reserva, ou sem a reserva.
why-time-limit = Foi interrompido no limite de tempo de { $limit }.
why-hung = Pode ter travado, porque antes ocorreu isto: { $cause }.
next-more-time = Peça mais tempo, por exemplo --time={ $time }.
    .portal = Peça mais tempo, por exemplo { $time }.
why-partition-time = É o máximo que a partição { $partition } permite.
next-partition = Use --partition={ $partition } --time={ $time }.
    .portal = Submeta na partição { $partition }, com um limite de tempo de { $time }.
next-checkpoint = Faça-o salvar o estado ao ser avisado (--signal=B:USR1@300) e continue em outro job.
    .portal = Faça-o salvar o estado ao ser avisado e continue em outro job. Para receber o aviso, acrescente --signal=B:USR1@300 em “Mais opções”.
why-memory-cause = Ficou sem memória: { $cause }.
why-memory = Foi interrompido porque precisou de mais que seus { $memory } de memória.
why-went-on = O script continuou e saiu com 0, então os resultados podem estar incompletos.
next-more-memory = Peça mais, por exemplo --mem={ $memory }.
    .portal = Peça mais memória, por exemplo { $memory }.
next-no-more-memory = Nenhum nó da partição tem mais; reduza o problema ou procure nós maiores com `sinfo -Nl`.
    .portal = Nenhum nó da partição tem mais memória. Reduza o problema ou procure nós maiores em outra partição.
count-cpus =
    { $count ->
        [one] { $count } CPU
       *[other] { $count } CPUs
    }
why-use = Ocupou { $busy } de { $cpus } e usou { $peak } dos { $memory } de memória.
why-guest-use = Ocupou { $busy } de { $cpus }, e o módulo usou { $peak } dos { $memory } de memória.
next-nothing = Tudo correu bem.
next-failed-step = O script terminou bem, mas um dos seus passos não. Para ver qual: sacct -j { $id }
    .portal = O script terminou bem, mas uma das suas etapas não. Veja as etapas para saber qual.
next-less = Tudo correu bem. Um job assim começaria mais cedo com { $options }.
    .portal = Tudo correu bem. Um job assim começaria mais cedo se pedisse só o necessário.
why-gpu-fault = Uma de suas GPUs foi tirada de serviço enquanto ele a usava ({ $fault }).
next-gpu-fault = Confira os resultados; se faltarem ou estiverem errados, submeta de novo como está.
next-gpu-idle = As GPUs ficaram quase sempre ociosas: confira se o programa as usa e recebe os dados a tempo, ou peça menos.

## Por que um job espera, e como ele roda

list-and = { $first } e { $last }
list-or = { $first } ou { $last }
span-instant = menos de um segundo
count-seconds =
    { $count ->
        [one] { $count } segundo
       *[other] { $count } segundos
    }
count-minutes =
    { $count ->
        [one] { $count } minuto
       *[other] { $count } minutos
    }
count-hours =
    { $count ->
        [one] { $count } hora
       *[other] { $count } horas
    }
count-days =
    { $count ->
        [one] { $count } dia
       *[other] { $count } dias
    }
count-nodes =
    { $count ->
        [one] { $count } nó
       *[other] { $count } nós
    }
count-tasks =
    { $count ->
        [one] { $count } tarefa
       *[other] { $count } tarefas
    }
count-jobs =
    { $count ->
        [one] { $count } job
       *[other] { $count } jobs
    }
count-times =
    { $count ->
        [one] { $count } vez
       *[other] { $count } vezes
    }
moment-ahead = { $date } (em { $span })
state-in-words =
    { $state ->
        [PENDING] na fila
        [RUNNING] em execução
        [COMPLETING] terminando
        [COMPLETED] concluído
        [FAILED] falhou
        [CANCELLED] cancelado
        [TIMEOUT] tempo esgotado
        [OUT_OF_MEMORY] sem memória
        [NODE_FAIL] falha do nó
        [PREEMPTED] cedeu o lugar
        [REQUEUED] voltou à fila
        [SUSPENDED] suspenso
        [DEADLINE] perdeu o prazo
       *[other] { $state }
    }
tasks-in-state = { $count } { $state }
    .portal = { $state } ({ $count })
why-tasks = As tarefas do array { $id } estão assim: { $states }.
    .portal = Estas são as tarefas do array { $id }, por estado: { $states }.
next-rerun-failed = Para repetir só as tarefas que falharam, submeta o mesmo script com: sbatch { $option }
    .portal = Com todo o array terminado, você pode repetir só as tarefas que falharam.
next-rerun-cancelled = Para executar as tarefas canceladas, submeta o mesmo script com: sbatch { $option }
    .portal = Com todo o array terminado, você pode executar as tarefas canceladas.
next-list-failed = Falharam tarefas demais para citar aqui. Veja o estado de cada uma: sacct -X -j { $id }
    .portal = Muitas tarefas falharam. Com todo o array terminado, você pode repetir só essas.
why-ended = O job { $id } terminou como { $state } em { $ended }, após { $ran } em { $nodes }.
    .portal = O job { $id } terminou em { $ended }, após { $ran } em { $nodes } (estado: { $state }).
why-ended-early = O job { $id } terminou como { $state } em { $ended }, antes de começar.
    .portal = O job { $id } terminou em { $ended }, antes de começar (estado: { $state }).
why-rerun-preempted = Ele voltou para a fila { $times }; a última execução antes disso cedeu o lugar após { $ran }.
why-rerun-node = Ele voltou para a fila { $times }; a última execução antes disso perdeu seu nó após { $ran }.
why-rerun-requeued = Ele voltou para a fila { $times }; a última execução antes disso foi devolvida após { $ran }.
gpus-own =
    { $count ->
        [one] sua GPU
       *[other] suas { $count } GPUs
    }
gpus-memory =
    { $count ->
        [one] , e usou até { $peak } dos { $whole } de memória dela
       *[other] , e usou até { $peak } dos { $whole } de memória de uma delas
    }
why-gpus-so-far = Até agora ele ocupou { $gpus } em { $percent }%{ $memory }.
why-gpus-kept = Ele ocupou { $gpus } em { $percent }%{ $memory }.
why-gpu-idle = Uma está ociosa há { $span }.
gpu-part = { $shards }/{ $all } de uma GPU
gpu-part-own = sua parte de uma GPU ({ $shards }/{ $all })
why-gpu-memory = Foi interrompido porque usou { $used } de memória de GPU, e sua parte da GPU compartilhada tem { $limit }.
next-more-gpu-memory = Peça mais, por exemplo --gpu-memory={ $memory }.
    .portal = Peça mais memória de GPU, por exemplo { $memory }.
asks-gpu-memory = { $memory } de memória de GPU
supply-shards =
    { $count ->
        [0] nenhum fragmento de GPU
        [one] no máximo 1 fragmento de uma GPU
       *[other] no máximo { $count } fragmentos de uma GPU
    }
supply-shards-memory =
    { $count ->
        [one] no máximo 1 fragmento de uma GPU ({ $memory })
       *[other] no máximo { $count } fragmentos de uma GPU ({ $memory })
    }
why-running = O job { $id } está em execução em { $nodes } há { $ran }.
why-pull-resolving = { $node } está baixando sua imagem de contêiner e lê o manifesto da imagem.
why-pull-downloading = { $node } está baixando sua imagem de contêiner e já tem { $done } de { $total }.
why-pull-unpacking = { $node } baixou sua imagem de contêiner e a está descompactando.
why-pull-is-free = Isso não conta para o seu limite de tempo.
why-use-so-far = Até agora ele ocupou { $busy } de { $cpus } e usou até { $peak } dos { $memory } de memória.
why-being-cancelled = { $by } o cancelou, e seus processos estão sendo encerrados.
why-being-requeued = Ele está sendo interrompido ({ $cause }). Depois voltará para a fila.
why-being-evicted = Ele está sendo interrompido ({ $cause }). Depois terminará, pois não pode voltar para a fila.
why-completing = Seu script terminou, e suas etapas estão sendo encerradas.
why-suspended = Um administrador o suspendeu. Seu limite de tempo não corre até que ele seja retomado.
why-runs-out = Seu limite de { $limit } se esgota em { $when }.
why-endless = Ele não tem limite de tempo.
why-started = O job { $id } começou em { $nodes } há { $ran }.
why-node-away = O worker de { $nodes } não está conectado, então o turno não vê se o job ainda roda.
why-node-silent = { $nodes } está fora do ar: não responde há mais de { $span }. O job pode ainda estar rodando lá, ou pode ter terminado.
why-kept = O job é mantido. Quando o nó voltar, o turno recolhe o resultado ou o deixa continuar.
why-cancel-waits = { $by } o cancelou. Ele termina quando o nó voltar, ou quando o nó ficar { $span } sem responder.
why-requeue-waits = Ele está sendo interrompido ({ $cause }). Volta à fila quando o nó voltar, ou quando o nó ficar { $span } sem responder.
why-stop-waits = Ele deve ser interrompido ({ $cause }), e isso aguarda o nó.
why-fenced = Este cluster desiste dos jobs de um nó que fica { $span } sem responder, e devolve à fila os que o permitem.
next-await-node = O mais seguro é esperar pelo nó.
next-force-requeue = Para rodá-lo de novo em outro nó, com o risco de duas cópias gravarem os mesmos arquivos: scontrol requeue { $id }
    .portal = Você pode rodá-lo de novo em outro nó, com o risco de duas cópias gravarem os mesmos arquivos.
next-force-cancel = Para desistir dele: scancel { $id }
    .portal = Para desistir dele, cancele-o.
why-supervisor = O processo supervisor dele em { $node } não responde, então o fim ou o limite de tempo pode ser notado com atraso. A equipe foi avisada.
next-follow = Acompanhe a saída: turno logs -f { $id }
    .portal = Acompanhe a saída enquanto ele roda.
wait-pending = O job { $id } está na fila ({ $reason }). Ele foi enviado há { $waited }.
    .portal = O job { $id } está na fila. Ele foi enviado há { $waited }.
wait-held = Ele está retido, e não começará até ser liberado.
next-release = Libere-o: scontrol release { $id }
    .portal = Libere-o para que possa começar.
wait-admin = Um administrador o reteve, e ele não começará até que um administrador o libere.
next-ask-release = Pergunte o motivo a um administrador, e peça que execute: scontrol release { $id }
    .portal = Pergunte à equipe por que ele está retido, e peça que o libere.
wait-directory = O turno o retém, porque um diretório usado pelos jobs do dono não responde. Ele é liberado quando o diretório voltar a responder.
next-directory = Se este job não usa esse diretório: scontrol release { $id }
    .portal = Se este job não usa esse diretório, libere-o.
wait-restored = Ele está retido, porque o banco de dados do cluster foi restaurado de um backup, e o job pode ter rodado depois desse backup.
next-restored = Procure a saída dele. Se já rodou: scancel { $id }. Se não: scontrol release { $id }
    .portal = Procure a saída dele. Se já rodou, cancele-o. Se não, libere-o.
wait-begin = Ele pediu para não começar antes de { $when }.
next-sooner = Para que comece antes: { $command }
    .portal = Você pode deixá-lo começar assim que houver espaço.
wait-licenses = Ele aguarda licenças que outros jobs estão usando: { $names }.
wait-deadline = Para cumprir seu prazo, ele precisa começar antes de { $when }.
wait-throttle = O array permite { $tasks } por vez, e tem { $running } em execução.
next-throttle = Para executar mais por vez: { $command }
    .portal = Você pode permitir o dobro de tarefas por vez.
wait-reservation = Sua reserva { $name } começa em { $when }.
wait-reservation-barred = Sua reserva { $name } não é mais para { $user }, por isso ele não pode começar.
wait-reservation-gone = Sua reserva { $name } terminou ou foi excluída, por isso ele não pode começar.
next-unreserved = Para executar fora da reserva: { $command }
    .portal = Você pode executá-lo fora da reserva.
wait-rule = As regras do laboratório o retêm: { $breach }
wait-rules = As regras do laboratório o retêm.
next-limits = Veja seus limites e o que conta neles: turno user show
    .portal = Veja seus limites e o que conta neles. Se precisar de mais, peça à equipe.
wait-reservation-ends = Ele será interrompido até { $end }, quando sua reserva termina.
wait-misfit = Ele não pode ser executado no cluster como este está agora: { $misfit }.
next-change = Altere-o com `scontrol update JobId={ $id }`, ou cancele-o: scancel { $id }
    .portal = Cancele-o e submeta um job que caiba no cluster.
awaited-namesake = o fim do job { $job }, que tem o mesmo nome
awaited-start = o início do job { $job }
awaited-delay = { $delay } após o início do job { $job }
awaited-end = o fim do job { $job }
awaited-success = o sucesso do job { $job }
awaited-failure = a falha do job { $job }
awaited-pair = o sucesso da tarefa de mesmo índice no job { $job }
awaited-more = mais { $count }
awaited-both = { $first }, e { $last }
awaited-either = { $first }, ou { $last }
wait-dependency = Ele aguarda { $awaited }.
wait-in-vain = Ele aguarda { $awaited }, e isso não pode mais acontecer, por isso nunca começará.
next-see-fate = Veja o que houve com esse job: turno why { $job }
    .portal = Veja o que houve com o job { $job }.
next-see-progress = Veja como ele está: turno why { $job }
    .portal = Veja como está o job { $job }.
next-lift = Para executá-lo mesmo assim: { $command }
    .portal = Para executá-lo mesmo assim, retire a dependência.
next-else-cancel = Caso contrário, cancele-o: scancel { $id }
    .portal = Caso contrário, cancele-o.
wait-kept = Há espaço para ele agora, mas ele poderia ainda estar em execução quando o job { $other } deve começar ali.
wait-kept-until = Há espaço para ele agora, mas ele poderia ainda estar em execução quando o job { $other } deve começar ali, em { $when }.
wait-no-backfill = Há espaço para ele agora, mas o job { $other } é o primeiro da fila ali, e o preenchimento de lacunas (backfill) está desligado.
plan-preempting = Jobs preemptíveis estão cedendo lugar a ele em { $nodes }, por isso ele deve começar até { $when }.
plan-whole = Ele deve começar até { $when } em { $nodes }: antes, se outros jobs terminarem cedo, e depois, se um de maior prioridade precisar dos seus nós.
plan-partial = Só os primeiros { $planned } jobs da fila são planejados, e a vez dele vem depois de { $when }.
plan-endless = Seu início não pode ser previsto, pois ele aguarda um job sem limite de tempo.
plan-preemptible = Ele é preemptível, por isso só começa em nós que nenhum outro job quer, e não tem início previsto.
why-rerun-pilot = A causa: { $cause }.
pilots-partition = A partição { $partition } obtém seus nós do Slurm, em alocações piloto que servem apenas a { $user }.
pilots-soon = Não há nenhum piloto; um está para ser enviado.
pilots-retry = Nenhum novo piloto será tentado antes de { $when }.
pilots-most-for-user = { $user } já tem todos os pilotos permitidos a um usuário.
pilots-most-in-all = A partição já tem todos os pilotos que lhe são permitidos; o próximo virá quando um sair.
pilots-no-submitter = Nenhum piloto pode ser enviado até que o worker de { $node } volte.
pilots-unasked = Não foi possível consultar o Slurm sobre os pilotos: { $cause }.
pilot-submitting = O piloto { $id } está sendo enviado.
pilot-queued = O piloto { $id } é o job { $job } do Slurm ({ $state }) e ainda não se juntou.
pilot-running = O piloto { $id } roda como { $nodes } até { $when }, e só aceita jobs cujo limite de tempo acabe antes disso.
pilot-endless = O piloto { $id } roda como { $nodes }.
pilot-refused = Não foi possível enviar o piloto { $id }{ $because }
pilot-killed = O piloto { $id }, job { $job }, foi encerrado no Slurm ({ $state }){ $because }
pilot-useless = O piloto { $id } começou, e saiu porque não podia aceitar nenhum dos jobs à espera{ $because }
pilot-silent = O piloto { $id } foi perdido{ $because }
next-pilots = Deixe-o na fila; `turno pilot list` mostra os pilotos.
    .portal = Deixe-o na fila até que um piloto possa aceitá-lo.
next-pilots-troubled = Deixe-o na fila, pois o turno tenta de novo. Se isso continuar, mostre `turno pilot list --all` a quem administra o turno.
    .portal = Deixe-o na fila, pois o turno tenta de novo. Se isso continuar, avise a equipe.
plan-nodes-away = Ele não tem início previsto até que esses nós voltem.
plan-none = Ele ainda não tem início previsto, pois só os primeiros { $planned } jobs da fila são planejados.
next-smaller = Com { $change } ele começaria agora: { $command }
    .portal = Com { $change } ele começaria agora.
next-ask-nodes = Pergunte a um administrador quando os nós voltam; `sinfo -R` e `sinfo -T` mostram o que se sabe.
    .portal = Veja o que se sabe sobre os nós, ou pergunte à equipe quando eles voltam.
next-leave = Deixe-o na fila: nenhum pedido menor começaria agora, e reenviá-lo só zeraria seu tempo de espera.
asks-memory = { $memory } de memória
asks-all-memory = toda a memória
asks-per-cpu = { $amount } por CPU
asks-per-gpu = { $amount } por GPU
asks-per-node = { $amount } em cada nó
asks-per-task = { $amount } por tarefa
asks-time = um limite de tempo de { $limit }
asks-shared = um nó compartilhado
asks-any-node = qualquer nó, sem --nodelist,
    .portal = livre escolha de nós
asks-partition = a partição { $names }
needs-own-nodes = { $needs } em { $nodes } só para si
needs-nodes = { $needs } em { $nodes }
needs-named = { $needs }, com { $nodes },
needs-no-limit = sem limite de tempo
needs-time = por { $limit }
wait-needs = Ele precisa de { $needs } em { $partitions }, { $time }.
wait-each-needs = Cada tarefa precisa de { $needs } em { $partitions }, { $time }.
supply-one = No único nó que ele poderia usar, sobram { $free }, e { $memory } de memória.
supply-many = Nos { $nodes } nós que ele poderia usar, sobram { $free }, no máximo { $cpus } e { $memory } de memória em um só; { $idle }.
supply-none-idle = nenhum está livre
supply-idle =
    { $count ->
        [one] { $count } está livre
       *[other] { $count } estão livres
    }
away-gpu = A GPU { $position } de { $node } está fora de serviço: { $cause }.
away-for-user = { $node } não pode executá-lo por enquanto: { $cause }.
away-scratch = Ele pede { $asked } de espaço temporário, e em nenhum nó que poderia usar sobram mais de { $free }.
away-drained =
    { $count ->
        [one] { $names } está fora de serviço desde { $since }: { $reason }.
       *[other] { $names } estão fora de serviço desde { $since }: { $reason }.
    }
away-down =
    { $count ->
        [one] { $names } está fora do ar, sem worker conectado.
       *[other] { $names } estão fora do ar, sem worker conectado.
    }
away-maintenance = { $nodes } para manutenção
away-for-now = segunda ordem
away-soon = A reserva { $name } toma { $nodes } de { $when } até { $until }, e o job poderia não terminar antes disso.
away-reserved = A reserva { $name } ocupa { $nodes } até { $until }.
ahead-fairshare = { $jobs } de quem usou menos da sua cota recentemente
ahead-own = { $jobs } também de { $user }
ahead-age = { $jobs } com envio anterior
ahead-overdue = { $jobs } com preferência por longa espera
ahead-partition = { $jobs } em uma partição que tem preferência
ahead-qos = { $jobs } com QOS mais alta
ahead-size = { $jobs } com preferência pelo tamanho
ahead-nice = { $jobs } com --nice menor
    .portal = { $jobs } com um ajuste de prioridade mais favorável
order-overdue = Nenhum job está à frente dele: ele esperou tanto que vai primeiro.
order-first = Nenhum job está à frente dele.
order-at-least = Pelo menos { $count } jobs estão à frente dele: { $groups }.
order-alike =
    { $count ->
        [one] À frente dele está { $groups }.
       *[other] À frente dele estão { $groups }.
    }
order-mixed = { $count } jobs estão à frente dele: { $groups }.
order-share = { $user } responde por { $percent }% do uso recente do cluster, e está na posição { $rank } de { $all } no fairshare (veja sshare). O uso conta pela metade após { $span }.
    .portal = { $user } responde por { $percent }% do uso recente do cluster, e está na posição { $rank } de { $all } no fairshare. O uso conta pela metade após { $span }.

## E-mails sobre jobs

job-began = O job { $id } ({ $name }) começou
job-ended = O job { $id } ({ $name }) terminou: { $state }
job-requeued = O job { $id } ({ $name }) voltou para a fila
job-time-used = O job { $id } ({ $name }) usou { $percent }% do limite de tempo
job-disappointed = O job { $id } ({ $name }) nunca poderá começar
job-node-silent = O job { $id } ({ $name }) está em um nó que não responde
job-unattended = O job { $id } ({ $name }) perdeu seu srun ou salloc
array-began = O array de jobs { $id } ({ $name }) começou
array-ended = O array de jobs { $id } ({ $name }) terminou: { $state }
about-requeue = A execução terminou como { $state }{ $because } Ele recomeçará do início, sem que você precise fazer nada.
about-time-used = Ele será interrompido em { $end }. Se precisar de mais, faça-o salvar o estado ou peça já mais tempo à equipe.
about-dependency = A dependência ({ $dependency }) não pode mais ser satisfeita.
next-dependency = Cancele com `scancel { $id }`, ou deixe-o rodar com `scontrol update JobId={ $id } Dependency=`.
    .portal = Cancele-o, ou retire a dependência para que ele rode.
about-unattended = O srun ou salloc que o iniciou está desconectado há dez minutos ou mais. O job mantém seus recursos e sua saída até esse comando voltar, ou até o limite de tempo.
next-unattended = Se esse comando não vai voltar: scancel { $id }
    .portal = Se esse comando não vai voltar, cancele o job.
next-failed-tasks = Para repetir só as tarefas que não foram concluídas, submeta com --array={ $tasks }
    .portal = Você pode repetir só as tarefas que não foram concluídas: { $tasks }.
next-list-tasks = Para listar as tarefas: sacct --jobs={ $id }
    .portal = Veja as tarefas na página do job { $id }.
heading-failed-task = A primeira tarefa que não foi concluída
heading-some-task = Uma das tarefas
heading-next = O que fazer agora
heading-output = O fim da saída
heading-errors = O fim dos erros
fact-job = Job
fact-name = Nome
fact-state = Estado
fact-tasks = Tarefas
fact-exit-code = Código de saída
fact-signal = Sinal
fact-submitted = Submetido
fact-started = Início
fact-ended = Fim
fact-run-time = Duração
fact-time-limit = Limite de tempo
fact-restarts = Reinícios
fact-partition = Partição
fact-nodes = Nós
fact-cpu = Eficiência de CPU
fact-memory = Eficiência de memória
fact-gpu = Eficiência de GPU
fact-gpu-memory = Memória de GPU
fact-output = Saída
fact-errors = Erros
count-gpus =
    { $count ->
        [one] { $count } GPU
       *[other] { $count } GPUs
    }
share-of = { $percent }% de { $whole }
share-at-peak = { $percent }% ({ $peak } de { $whole })
help-by-reply = Precisa de ajuda? Responda a este e-mail, e a equipe recebe um chamado com este job anexado.
help-by-command = Precisa de ajuda? Execute: turno ticket open --job { $id }
    .portal = Precisa de ajuda? Peça na página do job, no link acima.
digest-subject = { $count } novidades dos seus jobs: { $summary }
digest = Muita coisa aconteceu com seus jobs em pouco tempo, então está tudo em um só e-mail.
digest-began =
    { $count ->
        [one] { $count } início
       *[other] { $count } inícios
    }
digest-requeued = { $count } de volta à fila
digest-node-silent = { $count } em um nó que não responde
digest-about-silence = Os jobs em um nó que não responde são mantidos, e podem ainda estar rodando. O mais seguro é esperar pelo nó. `scontrol requeue ID` roda um deles de novo em outro nó, com o risco de duas cópias, e `scancel ID` desiste dele.
digest-warned =
    { $count ->
        [one] { $count } aviso
       *[other] { $count } avisos
    }
digest-more = E mais { $count }, que o `sacct` lista.
digest-help = `turno why ID` explica qualquer um deles, e `turno logs ID` mostra a saída.

## E-mails sobre chamados

ticket-received = Recebemos sua solicitação, como chamado { $ticket }. A equipe responderá assim que puder.
ticket-opened = { $author } abriu o chamado { $ticket }:
ticket-written = { $author } escreveu no chamado { $ticket }:
ticket-noted = { $author } escreveu uma nota interna no chamado { $ticket }. A resposta a este e-mail também será interna.
ticket-closed = O chamado { $ticket } foi fechado. Se o assunto não estiver resolvido, uma resposta o reabre.
ticket-reopened = { $author } reabriu o chamado { $ticket }.
ticket-assigned = { $author } atribuiu o chamado { $ticket } a você.
ticket-copied = { $author } incluiu você no chamado { $ticket }.
ticket-asks-for = O chamado pede uma exceção à regra { $rule }, até { $until }: { $limits }
ticket-asks-to-lift = O chamado pede a dispensa de toda a regra { $rule }, até { $until }.
ticket-unproven = Isto chegou por e-mail, e só a linha From diz quem o escreveu.
ticket-attached = Anexos: { $names }
ticket-left-out = Descartados por tamanho ou quantidade (no máximo { $size } cada): { $names }
ticket-outsider = { $author } não está no chamado, então isto chegou só à equipe. Se for alguém da equipe, envie de novo do seu endereço cadastrado.
ticket-kept-as-note = Um e-mail em seu nome virou nota interna no chamado { $ticket }, porque não respondia a nenhum e-mail seu. Para falar com o solicitante, responda a este.
ticket-by-reply-alone = Para escrever de volta, responda a este e-mail.
ticket-by-reply = Para escrever de volta, responda a este e-mail. No cluster: turno ticket show { $ticket }
    .portal = Para responder, responda a este e-mail ou use o link acima.
ticket-by-command = Para ler tudo e responder: turno ticket show { $ticket }, turno ticket reply { $ticket }
    .portal = Para ler tudo e responder, use o link acima.

## As regras do laboratório e as pessoas

sign-in-subject = Seu link de acesso
sign-in = Este link dá acesso ao portal. Ele funciona uma só vez, e por { $minutes } minutos. Não o repasse a ninguém.
sign-in-unasked = Se você não o pediu, não precisa fazer nada.
sign-in-unconfirmed-subject = Este endereço ainda não dá acesso
sign-in-unconfirmed =
    Um administrador registrou este endereço para a conta { $name }, e o dono dela ainda não o confirmou.

    Entre no cluster como { $name } e execute `turno user confirm-address { $address }`. Se você não tem um shell lá, peça à equipe que o confirme como root.
note-linked-subject = Um login foi vinculado à sua conta
note-linked = { $identity } agora pode entrar como você. Se não foi você quem o vinculou, avise a equipe imediatamente.
note-address-subject = Os endereços da sua conta mudaram
note-address =
    { $by } alterou os endereços da conta { $name }. Agora são: { $addresses }

    Se você não esperava isso, avise a equipe imediatamente.
note-stopped-subject = O job { $job } foi interrompido
note-stopped =
    O job { $job } foi interrompido: { $breach }

    Para recorrer: turno ticket open --kind appeal --job { $job }
    .portal =
        O job { $job } foi interrompido: { $breach }

        Para recorrer, abra a página do job pelo link abaixo.
note-directory-subject = Um diretório usado pelos seus jobs não responde
note-directory =
    Em { $nodes }, um job seu travou em um diretório que não responde. A equipe foi avisada.

    Seus jobs na fila podem ficar retidos até ele voltar a responder, e então começam sozinhos. Para iniciar um que não usa esse diretório: scontrol release ID
    .portal =
        Em { $nodes }, um job seu travou em um diretório que não responde. A equipe foi avisada.

        Seus jobs na fila podem ficar retidos até ele voltar a responder, e então começam sozinhos. Para iniciar um que não usa esse diretório, use o link abaixo, abra o job e libere-o.
note-idle-subject = O job { $job } ocupa uma GPU ociosa
note-idle = Uma GPU do job { $job } está ociosa há { $idle }. { $message } (regra { $rule })
note-idle-last-subject = O job { $job } ocupa uma GPU ociosa
note-idle-last = Uma GPU do job { $job } está ociosa há { $idle }, e o job será cancelado se continuar assim por { $time }. { $message } (regra { $rule })
note-app-idle-subject = { $app } está ocioso e será parado
note-app-idle = Seu { $app } (job { $job }) está ocioso há { $idle }. Ele será parado se continuar assim por { $time }, e o que não estiver salvo será perdido. Para mantê-lo em execução, abra-o: turno app open { $job }
    .portal = Seu { $app } (job { $job }) está ocioso há { $idle }. Ele será parado se continuar assim por { $time }, e o que não estiver salvo será perdido. Para mantê-lo em execução, use o link abaixo e abra-o.
note-app-stopped-subject = { $app } foi parado
note-app-stopped = Seu { $app } (job { $job }) foi parado depois de { $idle } ocioso, para que outros possam usar seus recursos. Seus arquivos salvos são mantidos. Você pode iniciá-lo de novo.
note-disk-subject = Você está usando espaço demais em disco
note-disk =
    Você passou de um limite de disco: { $breach }

    Se continuar assim daqui a { $time }, seus jobs vão esperar até você liberar espaço.
note-exception-subject = Você tem uma exceção à regra { $rule }
note-exception =
    { $message }

    Para você, até { $until }, { $limits }: { $reason }
note-lifted-subject = Você tem uma exceção à regra { $rule }
note-lifted =
    { $message }

    Para você, até { $until }, ela não se aplica: { $reason }
note-warning-subject = Uma advertência sobre seu uso do cluster
note-warning =
    Você recebeu uma advertência: { $grounds }

    Para recorrer: turno ticket open --kind appeal
    .portal =
        Você recebeu uma advertência: { $grounds }

        Para recorrer, use o link abaixo.
note-suspension-subject = Seu acesso está suspenso
note-suspension =
    Seu acesso está suspenso: { $grounds }

    Para recorrer: turno ticket open --kind appeal
    .portal =
        Seu acesso está suspenso: { $grounds }

        Para recorrer, use o link abaixo.
note-suspension-until-subject = Seu acesso está suspenso
note-suspension-until =
    Seu acesso está suspenso até { $until }: { $grounds }

    Para recorrer: turno ticket open --kind appeal
    .portal =
        Seu acesso está suspenso até { $until }: { $grounds }

        Para recorrer, use o link abaixo.
note-revocation-subject = Seu acesso foi revogado
note-revocation =
    Seu acesso foi revogado: { $grounds }

    Para recorrer: turno ticket open --kind appeal
    .portal =
        Seu acesso foi revogado: { $grounds }

        Para recorrer, use o link abaixo.
note-reinstatement-subject = Seu acesso foi restabelecido
note-reinstatement = Seu acesso foi restabelecido: { $grounds }
note-sponsor-subject = { $name } indicou você como responsável
note-sponsor =
    { $name } pede para usar o cluster, para: { $purpose }
    Perfil: { $profile }

    Responda com `turno user confirm { $name } --revision { $revision }` ou `decline`.
    .portal =
        { $name } pede para usar o cluster, para: { $purpose }
        Perfil: { $profile }

        Para confirmar ou recusar o pedido, use o link abaixo.
note-approved-subject = Seu acesso foi aprovado
note-approved = Sua conta é { $name }. Comece com `turno rules accept`.
    .portal = Sua conta é { $name }. Para começar, use o link abaixo e aceite as regras.
note-declined-subject = Seu pedido de acesso foi recusado
note-declined = O motivo: { $reason }

## Chamados que o turno abre

matter-access-subject = { $name } pede acesso
matter-access =
    { $name } pede para usar o cluster, para: { $purpose }
    Perfil: { $profile }
    Responsável: { $sponsor }
matter-approval =
    { $name } aguarda aprovação, para usar o cluster para: { $purpose }

    Um administrador responde com `turno user approve { $name } --revision { $revision }` ou `decline`.
    .portal =
        { $name } aguarda aprovação, para usar o cluster para: { $purpose }

        Um administrador aprova ou recusa o pedido no portal, em Pessoas.
matter-approved = { $by } aprovou.
matter-declined = { $by } recusou: { $reason }
matter-renamed = O pedido agora é para o nome de usuário { $name }, em vez de { $former }.
matter-withdrawn = { $by } retirou o pedido.
matter-case-subject = Caso { $case }: { $user } e a regra { $rule }
matter-case =
    { $what }.
    { $message }

    Resolva com `turno case close { $case }` ou `turno case exempt { $case }`.
    .portal =
        { $what }.
        { $message }

        O caso é encerrado na página dele no portal.
matter-case-closed = { $by } encerrou o caso: { $reason }
matter-drain-subject = { $nodes } fora de serviço: { $reason }
matter-drain =
    { $by } tirou { $nodes } de serviço: { $reason }

    Quando estiver resolvido: scontrol update NodeName={ $nodes } State=RESUME
    .portal =
        { $by } tirou { $nodes } de serviço: { $reason }

        Quando estiver resolvido, retome o nó no portal, em Nós.
matter-ailment-subject = { $nodes } fora de serviço: { $reason }
matter-ailment =
    Nenhum job começa em { $nodes } enquanto isto durar: { $reason }

    O `turno doctor` lá dá mais detalhes.
matter-gpu-subject = GPU { $gpu } de { $nodes } fora de serviço: { $reason }
matter-gpu =
    A GPU { $gpu } de { $nodes } não é dada a nenhum job: { $reason }

    Quando estiver resolvido: scontrol update NodeName={ $nodes } State=RESUME
    .portal =
        A GPU { $gpu } de { $nodes } não é dada a nenhum job: { $reason }

        Quando estiver resolvido, retome o nó no portal, em Nós.
matter-silent-subject = { $nodes } está fora do ar
matter-silent =
    { $nodes } não responde há mais tempo que node_timeout. Os jobs de lá são mantidos, e podem ainda estar rodando.

    Inicie o worker ou conserte a rede, e os jobs continuam. Se a máquina foi desligada de vez, isto os devolve à fila: scontrol update NodeName={ $nodes } State=DOWN Reason=off
    .portal =
        { $nodes } não responde há mais tempo que node_timeout. Os jobs de lá são mantidos, e podem ainda estar rodando.

        Inicie o worker ou conserte a rede, e os jobs continuam. Se a máquina foi desligada de vez, derrube o nó no portal, em Nós, o que os devolve à fila.
matter-account-subject = { $nodes } não consegue consultar contas
matter-account =
    Em { $nodes }: { $reason }. Os jobs desse usuário esperam ou rodam em outro nó, e `sinfo -R` lista outros usuários assim.

    Tente `getent passwd { $by }` lá. O worker continua tentando sozinho.
matter-directory-subject = Um diretório de { $by } não responde
matter-directory =
    Em { $nodes }: { $reason }. Os jobs em lote desse usuário esperam até que responda, e os dos outros continuam.

    Procure uma montagem travada com `dmesg` lá.
matter-supervisor-subject = { $nodes }: { $reason }
matter-supervisor =
    Em { $nodes }: { $reason }. Os outros jobs do nó continuam.

    O log do worker tem o id do processo. Se o processo está parado, `kill -CONT` o retoma, assim como cancelar o job.
matter-over = Isso acabou em { $nodes }.
matter-granted = { $by } concedeu uma exceção à regra { $rule }, até { $until }: { $limits }
matter-lifted = { $by } dispensou toda a regra { $rule }, até { $until }.

## Announcements, maintenance and changes of the configuration

note-announcement-subject = { $subject }
note-announcement =
    { $text }

    Escrito por { $by }.
announcement-has-more = { $subject } (para ler: turno announce --list)
note-maintenance-subject = Manutenção a partir de { $start }
note-maintenance = Há manutenção prevista em { $nodes } de { $start } até { $end }. Ali um job só começa antes se o limite de tempo dele terminar a tempo.
note-maintenance-open-subject = Manutenção a partir de { $start }
note-maintenance-open = Há manutenção prevista em { $nodes } a partir de { $start }, até novo aviso. Ali um job só começa antes se o limite de tempo dele terminar a tempo.
note-maintenance-over-subject = A manutenção terminou
note-maintenance-over = A manutenção de { $nodes } terminou.
note-maintenance-off-subject = A manutenção foi cancelada
note-maintenance-off = A manutenção prevista para { $start } foi cancelada.
note-stranded-subject = Alguns dos seus jobs não podem mais começar
note-stranded =
    A configuração do cluster mudou. Jobs seus em espera que não podem mais começar: { $count }

    { $jobs }

    Eles continuam na fila. Altere-os com `scontrol update` ou cancele-os.
    .portal =
        A configuração do cluster mudou. Jobs seus em espera que não podem mais começar: { $count }

        { $jobs }

        Eles continuam na fila até que você os altere ou cancele.
wait-partition-closed = A equipe parou a partição { $names }. Os jobs dela começam quando for reaberta.
notice-reserved = A reserva { $name } guarda CPUs ou GPUs para você. Para usá-las, indique --reservation={ $name }.
ticket-asks-for-time = O chamado pede para acrescentar { $more } ao limite de tempo do job, que é de { $limit }.
matter-time-granted = { $by } aumentou o limite de tempo do job { $job } para { $limit }.

## Welcome mail and classes

welcome-account-subject = Boas-vindas ao { $cluster }
welcome-account = Você já pode usar o cluster { $cluster }. Sua conta é { $name }.
welcome-link = O link abaixo faz você entrar uma única vez, em até { $days } dias. Depois, a página de entrada envia outro.
welcome-no-link = Entre no cluster como { $name }. Lá, `turno login` dá um link para o portal.
note-class-member-subject = Você está na turma { $title }
note-class-member = Você está na turma { $title } até { $until }. O responsável, { $sponsor }, pode ler o script e a saída de cada job que você executar na conta { $name }, e vê quanto você usa.
note-class-invited-subject = { $sponsor } convida você para a turma { $title }
note-class-invited =
    Se você entrar na turma { $title }, { $sponsor } poderá ler o script e a saída de cada job que você executar na conta { $name }.

    Para entrar: turno class join { $name }
    .portal =
        Se você entrar na turma { $title }, { $sponsor } poderá ler o script e a saída de cada job que você executar na conta { $name }.

        Para entrar, use o link abaixo.
note-class-over-subject = Você não está mais na turma { $title }
note-class-over = Você não está mais na turma { $name }. Seu acesso ao cluster continua.
note-class-access-over-subject = Você não está mais na turma { $title }
note-class-access-over = Você não está mais na turma { $name }, por isso seu acesso ao cluster terminou. Não é uma sanção. Seus jobs em execução terminam, os que aguardam são cancelados e seus arquivos permanecem. Para continuar usando o cluster, abra um chamado.
notice-class = Este job é da turma { $name }, por isso { $sponsor } pode ler o script e a saída dele.
