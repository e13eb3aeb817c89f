# Refusals, warnings and causes about jobs, as translations of ../en/jobs.ftl.

## Frames that join other texts

job-frame-chain = { $text }: { $text_cause }
job-frame-place = { $name }: { $text }
job-frame-advice = { $text }; { $text_more }
job-frame-line = { $file }, linha { $count }: { $text }
job-frame-node = em { $node }, { $text }
job-frame-step = na etapa { $step }, { $text }
job-choose-from = escolha entre { $names }
job-list-more = { $names } e mais { $count }

## Counts

job-count-cpu = { $count } CPU
job-count-cpus = { $count } CPUs
job-count-gpu = { $count } GPU
job-count-gpus = { $count } GPUs
job-count-core = { $count } núcleo
job-count-cores = { $count } núcleos
job-count-node = { $count } nó
job-count-nodes = { $count } nós
job-count-task = { $count } tarefa
job-count-tasks = { $count } tarefas
job-count-job = { $count } job
job-count-jobs = { $count } jobs
job-count-running-job = { $count } job em execução
job-count-running-jobs = { $count } jobs em execução
job-count-unfinished-job = { $count } job não terminado
job-count-unfinished-jobs = { $count } jobs não terminados
job-count-file = { $count } arquivo
job-count-files = { $count } arquivos
job-count-second = { $count } segundo
job-count-seconds = { $count } segundos
job-count-message = { $count } mensagem
job-count-messages = { $count } mensagens
job-count-memory-error = { $count } erro de memória
job-count-memory-errors = { $count } erros de memória
job-count-bytes = { $count } bytes

## Sizes, ranges and labels

job-too-large = { $text_what } passa do limite de { $text_limit }; { $text_advice }
job-control-character = { $text_what } tem uma quebra de linha ou outro caractere de controle; remova-o
job-path-zero-byte = { $text_what } tem um byte nulo, que nenhum caminho pode ter
job-incomplete = { $text_what } não chegou por completo: { $text }
job-what-script = o script
job-what-module = o módulo
job-what-module-data = os dados do módulo
job-what-command = o comando
job-what-image = o nome da imagem
job-what-request = a requisição
job-what-arguments = a lista de argumentos
job-what-environment = o ambiente
job-what-name = o nome do job
job-what-account = a conta
job-what-qos = a QOS
job-what-reservation = a reserva
job-what-comment = o comentário
job-what-search = o nome a buscar
job-what-host = o nome da máquina que envia o job
job-what-working-folder = a pasta de trabalho
job-what-file-name = o nome do arquivo
job-what-error-file = o nome do arquivo de erros
job-what-output-file = o nome do arquivo de saída
job-what-input-file = o nome do arquivo de entrada
job-what-mount-folder = a pasta de uma montagem
job-what-mount-place = o ponto de uma montagem
job-advice-shorten = use algo mais curto
job-advice-script-size = guarde os dados em arquivos e, se o módulo for grande, envie-o antes
    .portal = coloque os dados em “Arquivos de entrada”
job-advice-arguments-size = passe dados longos em um arquivo
job-advice-environment-size = remova as variáveis grandes ou use --export
job-advice-request-size = guarde dados grandes em arquivos no cluster
job-out-of-range = { $text_field } deve estar entre { $min } e { $max }
job-field-names = o número de nomes em { $field }
job-field-name-length = o tamanho de um nome em { $field }
job-field-gpu-model = o tamanho de gpus.model
    .portal = o tamanho do nome do modelo de GPU
job-field-partitions = o número de partições
job-field-required-nodes = o número de nós exigidos
job-field-excluded-nodes = o número de nós excluídos
job-filter-too-long = um filtro tem no máximo { $max } itens; consulte em partes

## Submitting a job

job-account-none = { $user } não está na conta { $name }; remova --account ou fale com um administrador
job-account-other = { $user } não está na conta { $name }; escolha entre { $accounts }
job-account-label = a conta { $name } é só um rótulo; o job é cobrado de { $account }
job-qos-no-effect = --qos={ $name } não tem efeito: este cluster só tem a QOS { $qos }
job-no-such-qos = você não tem a QOS { $name }; escolha entre { $names }
job-warning-signal-range = warning.signal deve estar entre 1 e 64
    .portal = o sinal de --signal deve estar entre 1 e 64
job-signal-early = --signal chegaria antes do início, por isso chega depois de { $time }
job-deadline-passed = o prazo de --deadline já passou; informe um posterior
job-deadline-too-near = o limite de tempo vai além de --deadline, por isso o job não vai rodar
job-other-cluster = --clusters indica outro cluster, e o job vai para este, { $name }
job-no-such-reservation = não existe a reserva { $name }; `sinfo -T` mostra as reservas
    .portal = não existe a reserva { $name }; a visão geral mostra as reservas
job-reservation-closed = a reserva { $name } não é para { $user }; remova --reservation ou fale com um administrador
job-mail-too-many = --mail-user aceita no máximo { $max } endereços
job-mail-address = --mail-user={ $address }: escreva um endereço como nome@example.org
job-mail-outside = --mail-user={ $address }: seus jobs podem escrever para { $max } endereços externos, e depois para mais um por dia; use um que você já usou ou remova a opção
job-array-attached = não é possível conectar-se a um array; envie-o com sbatch
    .portal = não é possível conectar-se a um array; envie-o em “Enviar um job”
job-array-needs-script = um array precisa de um script para executar
job-key-reused = esta Idempotency-Key criou o job { $id } com outra requisição; use uma chave nova
    .portal = este formulário já criou o job { $id } com outros valores; abra-o de novo
job-key-unknown = você não enviou nenhum job com essa chave
job-scripts-full = seus scripts guardados passariam de { $limit }; peça a um administrador que aumente max_scripts_per_user ou configure [retention], e guarde os dados em arquivos, não em scripts
job-x11-cookie = x11.cookie deve ter { $bytes } bytes
    .portal = o cookie do X11 deve ter { $bytes } bytes
job-native-only = --multi-prog, --task-prolog, --task-epilog e --x11 só funcionam com programas nativos, e esta etapa roda no sandbox WASI
job-multi-prog-ranges = um arquivo de --multi-prog tem no máximo { $max } faixas de tarefas; junte as vizinhas e use %t
job-multi-prog-command = cada entrada de "programs" precisa de um comando
    .portal = cada linha de um arquivo de --multi-prog precisa de um comando
job-attached-one-task = um job ao qual se conecta é uma única tarefa simples; peça-o com "allocate" e inicie uma etapa nele
    .portal = um job ao qual se conecta é uma única tarefa simples; envie um script que inicie as tarefas com srun
job-begin-after-deadline = --begin não é anterior a --deadline; corrija um dos dois
job-memory-needs-gpus = --mem-per-gpu precisa de GPUs; peça alguma ou use --mem
    .portal = --mem-per-gpu precisa de GPUs; preencha “GPUs” ou use “Memória” no lugar dela
job-time-min-too-long = --time-min é maior que --time; corrija um dos dois
    .portal = --time-min é maior que o limite de tempo; corrija um dos dois
job-fewer-nodes = com { $text_tasks } não é possível usar { $nodes } nós, por isso o job recebe { $given }
job-not-wasm = isto não é um módulo WebAssembly: não começa com \0asm
job-runs-once = { $name } não usa MPI, por isso roda uma só vez, embora o job tenha { $tasks } tarefas; peça threads com --cpus-per-task ou inicie cópias com srun
    .portal = { $name } não usa MPI, por isso roda uma só vez, embora o job tenha { $tasks } tarefas; para usar threads, preencha “CPUs por tarefa”
job-sources-too-many = um job tem no máximo { $max } arquivos-fonte; compile um programa maior com um script
job-sources-none = não há nenhum arquivo a compilar; o nome dele deve terminar em .c, .cpp ou similar
job-source-name = { $name } não pode ser o nome de um arquivo-fonte; use um sem pasta, que comece com uma letra ou um dígito
job-sources-same-name = dois arquivos-fonte se chamam { $name }; renomeie um deles
job-source-zero-byte = { $name } tem um byte nulo, por isso não é código-fonte; salve-o como texto simples em UTF-8
job-what-sources = o código-fonte
job-advice-sources-size = guarde os dados em arquivos de entrada
job-modules-full = seus módulos guardados passariam de { $limit }; cada um é excluído um dia após o envio, quando nenhum job precisa dele
job-module-unknown = você não enviou nenhum módulo { $digest } recentemente; envie-o com POST para { $path }
    .portal = o módulo não está mais guardado; escolha-o de novo em “Ou um arquivo a executar”
job-folder-not-absolute = informe "chdir" ou "submit_dir" como caminho absoluto
    .portal = a pasta de trabalho deve ser um caminho que comece com /; corrija-a ou deixe-a vazia
job-foreign-directives = { $name }: as linhas #PBS e #BSUB não têm efeito no turno; escreva-as como linhas #SBATCH
job-one-program = informe exatamente um entre "script", "sources", "module" e "command"
    .portal = digite um script ou escolha um arquivo a executar, mas não os dois
job-argument-zero-byte = um argumento tem um byte nulo, que não pode ser passado a nenhum programa
job-private-tmp-folder = o job tem /tmp e /dev/shm próprios, por isso não pode usar { $path }; escolha outra pasta
job-too-many-mounts = um job tem no máximo { $max } montagens; monte uma pasta que as contenha
job-mount-needs-folder = uma montagem precisa de uma pasta no nó
job-mount-place = não é possível montar em { $place }: a pasta de trabalho é /, então escolha um ponto como /data
job-mount-twice = há duas pastas montadas em { $place }; dê a cada uma seu próprio ponto
job-view-network-both = --allow-network e --no-network se contradizem; mantenha só uma
job-view-workdir-relative = --container-workdir deve começar com /, como /workspace
job-view-wasi = um job WASI não aceita opções --container, e só um módulo aceita --mount; em um script, passe-a ao srun
job-view-needed = montagens e --container-workdir precisam de --contain ou --container-image; sem elas, o job já vê todos os seus arquivos
job-view-home = um job confinado não aceita --container-mount-home; indique com --mount as pastas de que ele precisa
job-view-not-utf8 = { $path } não é UTF-8, como devem ser os caminhos de um ambiente isolado ou de uma imagem; renomeie-o
job-view-place = nada pode ser montado em { $place }; escolha um destino como /data
job-view-working-folder = { $path } não pode ser a pasta de trabalho de um ambiente isolado nem de uma imagem; mude para uma pasta sua ou indique --chdir
job-view-stream = o job não pode ver { $path }; escolha um arquivo na pasta de trabalho dele, ou dê a ele a pasta desse arquivo com --mount
job-view-by-rule = o job está confinado, como exige a regra { $rule }: dos seus arquivos, ele só vê a pasta de trabalho e as montagens
job-view-in-home = o que um job isolado cria na raiz da sua pasta pessoal só aparece lá quando ele termina; é melhor trabalhar em uma subpasta
job-view-secrets = o job isolado não recebe { $names }, que pode ser secreto; para passar uma variável, indique-a como em --export=ALL,NAME
job-view-network-rule = o job não pode ter rede; retire --allow-network
job-view-network-site = nenhum job deste cluster tem rede; retire --allow-network
job-view-network-parent = um job confinado sem rede não pode dá-la a outro job; retire --allow-network
job-view-parent-folder = um job confinado não pode iniciar outro em { $path }; indique com --chdir uma pasta de { $folder }
job-view-parent-module = um job confinado não pode iniciar um módulo WASI; envie o módulo como um job próprio, de fora
job-view-parent-other = o que um job confinado inicia tem a imagem e as montagens dele; passe essas opções ao primeiro job
job-view-parent-mail = um job confinado não pode enviar e-mail para { $address }; passe esse --mail-user ao primeiro job
job-view-step = uma etapa só pode ser confinada se o job dela for; passe --contain ao sbatch ou ao salloc
job-view-x11 = --x11 daria toda a sua tela a um job confinado; retire-a
job-view-cannot-contain = nenhum nó de { $text_scope } pode confinar um job; peça a um administrador que execute `turno doctor` nos nós
    .portal = nenhum nó de { $text_scope } pode confinar um job; peça a um administrador que verifique os nós
job-view-old-workers = os workers de { $text_scope } são antigos demais para jobs confinados e imagens; peça a um administrador que os atualize
job-view-old-worker = o worker de { $node } é antigo demais para jobs confinados e imagens; peça a um administrador que o atualize
job-view-not-contained = o job não está confinado; envie-o de novo
job-view-no-images = nenhuma imagem é permitida; retire --container-image
job-view-registry = a imagem { $name } não é permitida; use uma de { $names }
job-view-trial-network = ele pede uma rede
job-view-trial-files = ele precisa de arquivos que um job confinado não veria
job-image-name-malformed = isso não é o nome de uma imagem; escreva-o como ubuntu:24.04, nvcr.io#nvidia/pytorch:24.01-py3 ou ./image.tar
job-image-name-digest = o resumo de uma imagem é sha256: e 64 dígitos hexadecimais em minúsculas
job-image-name-password = o nome de uma imagem não pode conter uma senha; coloque-a em ~/.docker/config.json
job-image-name-sqsh = o turno não pode executar um arquivo .sqsh; indique a imagem da qual ele foi importado, ou um arquivo OCI
job-image-name-sif = o turno não pode executar um arquivo .sif; chame o apptainer no job, ou indique a imagem da qual ele foi construído
job-bad-variable = não é possível definir a variável { $name }: um nome não leva =, e nada leva um byte nulo

## Running a job again

job-rerun-not-ended = o job { $id } não terminou; espere o fim dele ou devolva-o à fila
    .portal = o job { $id } não terminou; espere o fim dele ou cancele-o antes
job-rerun-interactive = o job { $id } pertencia a um srun ou salloc; execute esse comando de novo
    .portal = o job { $id } pertencia a um srun ou salloc; o portal não pode repeti-lo, então envie o comando dele como script
job-rerun-gone = { $text_what } do job { $id } não está mais guardado; envie o arquivo de novo
job-rerun-environment = o ambiente do job { $id } foi excluído quando ele terminou, por isso o novo job só tem as variáveis de um login e as que o script define; se precisar de outras, envie-o com sbatch
    .portal = o ambiente do job { $id } foi excluído quando ele terminou, por isso o novo job só tem as variáveis de um login e as que o script define; se precisar de outras, defina-as no script com “Editar e reenviar”
job-rerun-dependency = o novo job não espera a dependência { $dependency }
job-rerun-new-output = o novo job grava em { $new }, onde %j é o número dele, para não sobrescrever { $old }
job-rerun-inputs = novos arquivos de entrada exigem um job que tenha rodado em uma pasta enviada; remova-os
job-rerun-no-array = o job { $id } não é um array; remova "tasks"
    .portal = o job { $id } não é um array; use “Executar de novo” para o job inteiro
job-rerun-tasks-not-ended = algumas tarefas do array { $id } não terminaram; espere o fim delas ou cancele-as
job-rerun-no-tasks = o array { $id } não tem tais tarefas, por isso não há nada a executar
job-rerun-folder-deleted = a pasta do job { $id } foi excluída, por isso o novo job não tem nenhum dos arquivos de entrada dele
job-rerun-one-task = só { $id } roda de novo, e não o resto do array

## Finding, changing and cancelling jobs

job-not-found = não existe o job { $id }
job-bad-id = { $value } não é um número de job; escreva-o como 12, ou 12_3 para uma tarefa de um array
job-bad-digest = um hash tem 64 dígitos hexadecimais
job-not-a-script = o job { $id } não é um script
job-has-ended = o job { $id } terminou; envie-o de novo para repeti-lo
    .portal = o job { $id } terminou; use “Executar de novo” para repeti-lo
job-hold-running = o job { $id } está em execução; `scontrol requeuehold` o interrompe e o retém
    .portal = o job { $id } está em execução; só um job na fila pode ser retido, então use “Cancelar o job” para interrompê-lo
job-waiting-already = o job { $id } já está na fila
job-requeue-may-run-twice = { $nodes } não responde, por isso um job devolvido à fila a partir dele pode rodar duas vezes até esse nó voltar
job-requeue-cancelled = o job { $id } está cancelado; envie-o de novo
job-requeue-interactive = o job { $id } pertence a um srun ou salloc, que não pode executá-lo duas vezes; inicie-o de novo
job-requeue-forbidden = o job { $id } tem --no-requeue; `scontrol update JobId={ $same_id } Requeue=1` desfaz isso
    .portal = o job { $id } tem --no-requeue; cancele-o e depois use “Executar de novo”
job-requeue-lost-part = o job { $id } perdeu uma parte em um dos nós e está terminando; envie-o de novo
job-requeue-limit = o job { $id } chegou ao limite de { $max } reinícios; envie-o de novo
job-suspend-not-running = o job { $id } não está em execução, por isso não pode ser suspenso
job-not-suspended = o job { $id } não está suspenso
job-resumed-shares-cpus = o job { $id } divide suas CPUs com jobs que começaram enquanto ele estava suspenso
job-cancel-empty-filter = o filtro está vazio, o que abrangeria todos os jobs; indique jobs ou um usuário
job-signal-range = o sinal deve estar entre 1 e 64
job-step-needs-signal = "step" precisa de um "signal"; uma etapa é interrompida ao ser excluída
    .portal = aqui não é possível cancelar uma só etapa; cancele o job inteiro
job-signal-not-sent = o worker de { $node } não está conectado, por isso os jobs dele não receberam o sinal; tente mais tarde
job-change-empty = indique algo a alterar
job-change-running = o job { $id } está em execução, por isso só podem mudar o nome, o comentário, o limite de tempo, o e-mail e a volta à fila
job-change-time-passed = o job { $id } já roda há { $time }; informe um limite maior ou cancele-o
job-change-srun-requeue = um job que pertence a um srun não pode rodar duas vezes
job-needs-name = um job precisa de um nome
job-no-throttle = o job { $id } não é um array, por isso não tem limite de tarefas simultâneas

## Usage reports and disk space

job-usage-bad-key = não é possível somar por { $key }; escolha entre { $keys }
job-usage-period = o período deve terminar depois de começar
file-disk-no-policy = as regras não medem o espaço em disco
file-disk-no-user = não existe esse usuário com conta Unix
file-disk-busy = o espaço em disco de { $name } está sendo medido; espere terminar
file-disk-no-node = nenhum nó está conectado para medi-lo; tente mais tarde
file-disk-failed = { $node } não consegue medi-lo: { $text }
file-disk-no-answer = ele não respondeu
file-disk-cannot-look = não é possível examinar { $path }

## Options

option-no-value = --{ $name } não aceita valor
option-needs-value = --{ $name } precisa de um valor: --{ $usage }
option-ambiguous = --{ $name } é ambígua; escreva uma destas: --{ $names }
option-misspelt = opção desconhecida --{ $name }; você quis dizer --{ $known }?
option-unknown = opção desconhecida -{ $name }; --help mostra as opções
    .portal = opção desconhecida -{ $name }; corrija-a ou remova-a
option-not-here = --{ $name } não pode ser usada aqui
option-command-line-only = --{ $name } vai na linha de comando
    .portal = --{ $name } só funciona na linha de comando; remova-a
option-node-file = só o sbatch pode ler nós de um arquivo; indique-os em --nodelist ou --exclude
option-exclusive-scope = --exclusive={ $scope } ocupa nós inteiros no turno, como --exclusive
option-mail-event = --mail-type: { $word } não é um evento, e é ignorado
option-propagate = --propagate={ $name } não tem efeito no turno; defina esse limite com ulimit no job
option-two-memories = tanto --{ $other } quanto --{ $name } definem a memória; deixe só uma
option-variable = a variável { $name }
option-variable-ignored = a variável { $name } não tem efeito no turno

## Options that are ignored or not supported

option-ignored = --{ $name } não tem efeito no turno
option-unsupported = o turno não aceita --{ $name }
option-heterogeneous = o turno não aceita jobs heterogêneos; { $text_advice }
option-note-heterogeneous = peça todos os recursos em um só job e divida-os com vários comandos srun
option-note-container = indique uma imagem com --container-image
option-note-remap-root = o job roda com o seu usuário, e não como root
option-note-readonly = as alterações na imagem terminam com o job
option-note-entrypoint = indique o ponto de entrada como o programa a executar
option-note-container-name = passe --container-image ao sbatch ou ao salloc, e todas as etapas compartilharão um contêiner
option-note-container-save = construa a imagem com Docker, Podman ou Buildah
option-note-cpu-bind = passe-a ao srun dentro do job
option-note-burst-buffer = peça espaço local com --tmp e copie os dados para $TMPDIR
option-note-no-kill = um job que perde um nó é interrompido
option-note-contiguous = indique nós vizinhos com --nodelist
option-note-priority = --nice e --qos mudam a prioridade de um job
option-note-gid = execute o programa com `sg GRUPO -c COMANDO` dentro do job
option-note-gpus-per-socket = informe o total por nó com --gpus-per-node
option-note-reboot = peça antes a um administrador que reinicie os nós
option-note-uid = envie o job como esse usuário, com `sudo -u USUÁRIO`
    .portal = é esse usuário quem deve enviar o job
option-note-batch = o script roda no primeiro nó do job, que não pode ser escolhido à parte
option-note-export-file = exporte antes essas variáveis no seu shell
    .portal = exporte essas variáveis no script

## Values of options

option-count = escreva um número inteiro de 1 a { $max }
option-node-count = escreva um número de nós como 2, ou uma faixa como 2-4
option-size = escreva um tamanho como 500M ou 4G; um número sem unidade vale megabytes
option-gpus = escreva um número de GPUs como 2, ou um modelo e um número como l40s:2
option-signal = escreva o nome ou o número de um sinal, como USR1 ou 10
option-warning = escreva um sinal e os segundos antes do limite, como USR1@300, ou B:USR1@300 para o script
option-integer = escreva um número inteiro, como 100
option-from-zero = escreva um número a partir de 0
option-seconds = escreva um número de segundos, como 60
option-yes-no = escreva yes ou no
option-mpi = escreva pmix, pmi2 ou none, ou remova a opção para ter os dois primeiros
option-x11 = escreva all, first ou last
option-state = { $word } não é um estado de job; escolha entre all, { $states }
option-mail-types = escolha entre NONE, ALL, { $events }
option-mount = escreva ORIGEM, ORIGEM:DESTINO ou ORIGEM:DESTINO:ro, como /srv/data:/data:ro
option-mount-flag = o turno não aceita a opção de montagem { $name }; escreva ro ou rw
option-exclusive = escreva --exclusive sem valor
option-open-mode = escreva append ou truncate
option-cpu-shape = escreva soquetes, núcleos e threads como 2:8:1 ou 2:*
option-hint = escreva nomultithread, multithread, compute_bound ou memory_bound
option-time-too-long = um limite de tempo é de no máximo dez anos; escreva UNLIMITED para não ter nenhum
option-time = escreva um tempo como 30 (minutos), 01:30:00, 2-00:00:00, 90s ou 12h
option-moment = escreva um momento como now+2hours, 18:00, tomorrow ou 2030-01-31T08:00
option-past-moment = escreva um momento como now-2days, 08:00, yesterday ou 2030-01-31T08:00
option-node-file-empty = ele não indica nenhum nó; escreva um em cada linha
option-hostlist = escreva nomes de nós como compute-[1-3,7],gpu-1
option-hostlist-size = uma lista indica no máximo { $max } nós, de até { $bytes } bytes cada
option-export = --export: escreva ALL, NONE ou nomes como ALL,A,B=1
option-gres = escreva recursos como gpu:2, gpu:l40s:2 ou nvme:10
option-licenses = escreva licenças como matlab:2,ansys
option-distribution = escreva block, cyclic, arbitrary ou plane=N, ou dois níveis como block:cyclic
option-cpu-bind = escreva none, threads, cores, sockets, ldoms, rank, map_cpu:0,2 ou mask_cpu:0x3,0xc, se quiser depois de verbose,
option-gpu-bind = escreva none, closest, single:1, per_task:2, map_gpu:1,0 ou mask_gpu:0x3,0xc
option-binding-size = uma vinculação tem no máximo { $bytes } bytes e { $max } entradas
option-constraint-size = uma restrição tem no máximo { $bytes } bytes
option-constraint = escreva características unidas por & ou |, como intel&avx512; quantidades (*) não são aceitas

## Arrays and dependencies

option-array = escreva índices como 0-9, 1,4,7 ou 1-99:2
option-array-index = o maior índice permitido é { $max }
option-array-size = um array tem no máximo { $max } tarefas
option-array-throttle = depois de % vem quantas tarefas podem rodar ao mesmo tempo
option-dependency-separators = use , se todas as condições devem valer ou ? se basta uma, mas não os dois
option-dependency-keyword = escreva afterok:ID, afterany:ID, afternotok:ID, after:ID, aftercorr:ID ou singleton
option-dependency-no-job = { $keyword } precisa do número de um job, como { $example }:12
option-dependency-tasks = indique uma tarefa de um array, ou todas pelo número dele
option-dependency-delay = depois de + vem um número de minutos
option-dependency-misplaced-delay = um atraso só vale com after e um job inteiro, como after:12+30
option-dependency-too-many = um job depende de no máximo { $max } outros; transforme-os em um array
option-dependency-too-many-paired = aftercorr aceita no máximo { $max } arrays
job-dependency-unknown = não existe um job { $id } do qual depender
job-dependency-pruned = o job { $id } terminou há tanto tempo que já foi apagado; remova a dependência
job-dependency-no-task = o job { $id } não tem uma tarefa { $index } da qual depender
job-dependency-cycle = o job { $id } esperaria por si mesmo; mude a dependência

## Options for GPUs that do not agree

option-gpu-models = um job só pode indicar um modelo de GPU
option-gpu-contradiction = { $text } contradiz { $text_other }; faça com que coincidam
option-gpu-multiple = as GPUs de { $text_larger } devem ser um múltiplo das de { $text_smaller }
option-gpu-implies-nodes = { $text_first } com { $text_second } precisa de { $text_nodes }, o que
option-gpu-implies-tasks = { $text_first } com { $text_second } dá { $text_tasks }, o que
option-gpu-implies-node-tasks = { $text_first } com { $text_second } dá { $text_tasks } em cada nó, o que
option-gpu-per-node = --gres ou --gpus-per-node
option-nodes-or-tasks = --nodes ou --ntasks
option-task-counts = --ntasks ou --ntasks-per-node
option-tasks-per-gpu-alone = --ntasks-per-gpu precisa de --gpus, --gres ou --ntasks
    .portal = --ntasks-per-gpu precisa de um número em “GPUs”, ou de --ntasks
option-tasks-per-gpu-multiple = o número de tarefas deve ser um múltiplo de --ntasks-per-gpu
option-tasks-per-gpu-contradiction = --ntasks-per-gpu e --gpus-per-task se contradizem; deixe só uma
option-tasks-per-gpu-count =
    { $count ->
        [one] --ntasks-per-gpu={ $each } e as GPUs dão { $count } tarefa, mas foi informado outro número de tarefas; faça com que coincidam
       *[other] --ntasks-per-gpu={ $each } e as GPUs dão { $count } tarefas, mas foi informado outro número de tarefas; faça com que coincidam
    }

## Scripts and their directives

option-script-empty = { $name } está vazio
option-script-binary = { $name } é um programa, não um script; execute-o com --wrap ou srun
    .portal = { $name } é um programa, não um script; adicione-o em “Arquivos de entrada” e digite um script que o execute
option-script-no-interpreter = { $name } não é um script de job: a primeira linha deve indicar um interpretador, como #!/bin/bash
option-script-zero-byte = ela tem um byte nulo, então o arquivo está danificado ou não é texto; digite a linha de novo
option-directive-ignored = esta diretiva é ignorada: { $text }
option-directive-late = ela vem depois do primeiro comando, que está na linha { $line }; mova-a para cima
option-directive-spelling = ela deve ser escrita { $directive }
option-directive-indented = ela está recuada; comece a linha com ela
option-directives-too-many = um script tem no máximo { $max } diretivas de { $size } cada
option-not-an-option = { $word } não é uma opção; coloque entre aspas um valor com espaços, e comece um comentário com #
option-open-quote = há aspas sem fechar

## Scripts in the sandbox

job-sandbox-line = { $file }, linha { $count }: { $text }; aqui um script só pode ter { $text_syntax }
job-sandbox-syntax = linhas de compilação, programas WebAssembly e os comandos de shell que o manual lista em “Sandbox scripts”
job-sandbox-not-wasm = { $name } não é um módulo WebAssembly; compile-o para WASI
job-sandbox-interpreter = o interpretador deve ser #!/bin/bash ou #!/bin/sh
job-sandbox-needs-shell = { $text_syntax } precisa de um shell
job-sandbox-here-document = um here-document
job-sandbox-descriptor = >& com algo que não seja 1 ou 2
job-sandbox-no-file = um redirecionamento não tem arquivo
job-sandbox-native = { $name } é código nativo
job-sandbox-local = --local sairia do sandbox
job-sandbox-empty-launch = o lançamento não indica nenhum módulo
job-sandbox-function = uma função
job-sandbox-unexpected = há um erro de sintaxe em { $text }
job-sandbox-line-end = fim da linha
job-sandbox-early-end = o script termina cedo demais
job-sandbox-missing = falta o { $name } correspondente
job-sandbox-too-deep = o script aninha mais de { $count } níveis
job-sandbox-too-long = o script tem mais de { $count } comandos e palavras
job-sandbox-argument = { $name } não aceita { $value } no sandbox
job-sandbox-no-value = { $name } precisa de um valor

## Jobs that the cluster cannot take

job-queue-full = { $text_whose } o máximo de { $limit } jobs não terminados; { $text_advice }
job-queue-full-yours = você já tem
job-queue-full-all = a fila já tem
job-queue-full-advice = espere alguns terminarem ou use um array, que conta como um
job-fit-also = { $text }. Além disso, { $text_more }
job-fit-other-partition = { $text }, ou use --partition={ $name }
    .portal = { $text }, ou escolha a partição { $name }
job-no-such-partition = não existe a partição { $name }; { $text_advice }
job-partition-guess = você quis dizer { $name }? Escolha entre { $names }
job-no-such-node = não existe o nó { $name }; escolha entre { $names }
job-node-both = { $name } está tanto em --nodelist quanto em --exclude; tire-o de uma das duas
job-license-too-many = o cluster tem { $total } da licença { $name }, e o job pede { $wanted }
job-license-none = o cluster não controla nenhuma licença; peça a um administrador que inclua { $name } em [licenses]
job-license-unknown = não existe a licença { $name }; o cluster tem { $names }
job-fit-time = o limite de tempo de { $partition } é { $max } e o job pede { $text_asked }; peça --time={ $limit } ou menos
    .portal = o limite de tempo de { $partition } é { $max } e o job pede { $text_asked }; coloque { $limit } ou menos em “Limite de tempo”
job-fit-no-limit = tempo ilimitado
job-fit-pilots-not-root = o worker que envia os pilotos de { $partition } não é root, por isso eles só servem ao usuário dele; fale com um administrador
job-fit-reservation-empty = a reserva { $name } não tem nenhum nó em { $partition }; remova --reservation
job-fit-pilot-nodes = os nós de { $partition } vêm e vão; remova --nodelist
job-scope-reservation = a reserva { $name } em { $partition }
job-scope-pilot = um piloto de { $partition }
job-fit-node-outside = { $text_scope } não inclui { $name }; escolha entre { $names }
job-fit-not-root = { $text_scope } tem workers que não são root, e que por isso só executam os jobs do próprio usuário; fale com um administrador
job-fit-features = { $text_scope } não tem nenhum nó com as características { $features }; { $text_advice }
job-fit-no-features = nenhum nó ali tem características, então pergunte a um administrador quais nós servem para o job
job-fit-all-excluded = --nodelist e --exclude deixam { $text_scope } sem nenhum nó; altere-as
job-fit-layout = { $text_scope } não tem nenhum nó com os soquetes, núcleos e threads que o job pede; `sinfo -o '%N %z'` mostra o que eles têm
    .portal = { $text_scope } não tem nenhum nó com os soquetes, núcleos e threads que o job pede; peça menos ou remova essas opções
job-fit-tasks-per-node = para { $text_tasks } com esse --ntasks-per-node são necessários { $needed } nós, mas o job permite { $text_allowed }; aumente --nodes
job-fit-nodes = { $text_scope } tem { $text_have } em condições de participar e o job precisa de { $needed }; peça { $text_most } ou menos
job-fit-gres-none = { $text_scope } não tem nenhum nó com { $asked }; peça a um administrador que o inclua em `gres`, em [[node]]
job-fit-gres = { $text_scope } não tem nenhum nó com { $asked }; o máximo é { $most }
job-fit-cores = o job ocupa núcleos inteiros, por causa de --hint, --threads-per-core ou --ntasks-per-core, e precisa de mais por nó do que { $text_scope } oferece, que é no máximo { $text_cores }; peça menos em cada nó
job-fit-sockets = para { $text_tasks } com esse --ntasks-per-socket são necessários { $needed } soquetes, e { $text_scope } não tem nenhum nó com mais de { $sockets }; peça mais nós
job-fit-cpus = { $text_scope } não tem nenhum nó com { $cpus } CPUs; peça { $max } ou menos em cada nó
job-fit-scratch = { $text_scope } não tem nenhum nó com { $asked } de espaço temporário; peça menos que --tmp={ $max }
job-fit-memory = { $text_scope } não tem nenhum nó com { $asked } de memória; { $text_advice }
job-fit-memory-per-cpu = { $text_scope } não tem nenhum nó com { $asked } de memória ({ $cpus } CPUs com { $each } cada); { $text_advice }
job-fit-memory-advice = peça --mem={ $max } ou menos
    .portal = coloque { $max } ou menos em “Memória”
job-fit-no-gpus = { $text_scope } não tem GPUs; procure-as com `sinfo --gpus`
    .portal = { $text_scope } não tem GPUs; procure na visão geral os nós que têm
job-fit-gpu-fraction = { $model } não é um número inteiro de GPUs; para parte de uma, informe --gpu-memory
job-fit-gpu-model = { $text_scope } não tem nenhuma GPU do modelo { $model }; peça --gres={ $gres }
    .portal = { $text_scope } não tem nenhuma GPU do modelo { $model }; em “GPUs”, escreva só um número, ou um modelo que a visão geral mostre
job-fit-no-shards = o job não pode usar nenhum nó de { $text_scope } que compartilhe suas GPUs; peça uma GPU inteira com --gpus=1, ou peça a um administrador que defina gpu_shards em [[node]]
    .portal = o job não pode usar nenhum nó de { $text_scope } que compartilhe suas GPUs; ponha 1 em “GPUs”
job-fit-shard-model = { $text_scope } não tem nenhuma GPU compartilhada do modelo { $model }; peça --gres={ $gres }
job-fit-shard-count = os fragmentos de um job ficam em uma só GPU de cada nó, e nenhuma GPU de { $text_scope } tem mais de { $max }; peça menos, ou peça GPUs inteiras com --gpus
job-fit-share-memory = nenhuma GPU compartilhada de { $text_scope } tem { $asked } de memória; peça --gpu-memory={ $max } ou menos, ou peça GPUs inteiras com --gpus
    .portal = nenhuma GPU compartilhada de { $text_scope } tem { $asked } de memória; ponha { $max } ou menos em “Memória de GPU”, ou peça GPUs inteiras
job-fit-gpu-memory = nenhuma GPU de { $text_scope } tem { $asked } de memória; peça --gpu-memory={ $max } ou menos
    .portal = nenhuma GPU de { $text_scope } tem { $asked } de memória; ponha { $max } ou menos em “Memória de GPU”
job-shards-and-gpus = um job recebe GPUs inteiras ou fragmentos de uma; peça só uma das duas coisas
job-whole-gpu = nenhuma GPU é compartilhada aqui, então --gpu-memory dá ao job uma GPU inteira
job-over-gpu-share = usou { $used }M de memória de GPU, e sua parte da GPU tem { $share }M; peça mais com --gpu-memory
    .portal = usou { $used }M de memória de GPU, e sua parte da GPU tem { $share }M; aumente “Memória de GPU”
job-fit-node-gpus = { $text_scope } não tem nenhum nó com { $text_gpus }; peça { $max } ou menos em cada nó
job-fit-gpu-each-node = cada nó precisa de uma das GPUs do job; peça --gpus={ $min } ou menos nós
    .portal = cada nó precisa de uma das GPUs do job; coloque { $min } em “GPUs” ou peça menos nós
job-fit-total-gpus = { $text_scope } não pode dar { $text_gpus } a este job; peça --gpus={ $max } ou menos
    .portal = { $text_scope } não pode dar { $text_gpus } a este job; coloque { $max } ou menos em “GPUs”
job-fit-total-tasks = { $text_scope } não comporta { $text_tasks } deste tamanho; peça --ntasks={ $max } ou menos
job-fit-nothing = { $text_scope } não tem nenhum conjunto de nós com tudo o que o job pede; compare com `sinfo -Nl`
    .portal = { $text_scope } não tem nenhum conjunto de nós com tudo o que o job pede; compare com os nós da visão geral

## Why a job was stopped or went back to the queue

job-preempted-by = o job { $id } precisava do lugar dele
job-requeued-by = { $user } o devolveu à fila
job-missed-deadline = não pôde começar a tempo de terminar até o --deadline
job-dependency-unmet = a dependência dele não podia mais ser cumprida
job-result-lost = o resultado se perdeu quando o banco de dados foi restaurado; veja na saída como ele terminou
node-let-go = o nó largou o job
node-lost-track = um nó perdeu o job de vista enquanto ele era interrompido, por isso ele não roda de novo
node-set-down = { $user } tirou o nó { $node } do ar: { $reason }
node-removed = o nó { $node } foi removido da configuração
node-revoked = { $user } revogou o nó { $node }
node-silent = o nó { $node } ficou { $text_time } sem responder
node-out-of-contact = não havia contato com o nó { $node }
node-restarted = o nó { $node } reiniciou enquanto o job rodava
node-records-lost = o nó { $node } perdeu seus registros enquanto o job rodava
node-stopping-stale-runs = execuções de jobs dados como perdidos estão sendo interrompidas
node-worker-died = o worker morreu enquanto iniciava o job
node-supervisor-killed = o processo que supervisionava o job no nó foi morto
node-supervisor-silent = o processo supervisor do job { $id } não responde
node-unkillable = o job { $id } tem processos que o KILL não encerra; veja `dmesg`
    .portal = o job { $id } tem processos que o KILL não encerra; um administrador precisa examinar o nó
job-memory-kill = { $text_process } foi morto por passar do limite de memória de { $limit }
job-process = um processo
job-process-of-step = { $text_process } da etapa { $count }
job-more-memory = peça mais com --mem
    .portal = use “Editar e reenviar” e aumente “Memória”
job-process-limit = ele chegou ao limite de { $limit } processos e threads; inicie menos ou peça mais CPUs
job-filled-disk = os arquivos dele ocupavam { $size } do disco do nó, no qual só restavam { $free } livres
job-output-unread = a última saída se perdeu, porque ninguém a leu a tempo
job-directory-hung = o diretório de trabalho, ou o da entrada ou da saída, não respondeu
node-directory-hung = um diretório que os jobs de { $user } usam não responde

## Pilots

node-pilot-killed = o piloto { $id } foi encerrado no Slurm, onde era o job { $job }
node-pilot-gone = o piloto { $id } se foi, porque { $text }
node-pilot-left = o piloto { $id } já tinha saído quando o banco de dados foi restaurado
node-pilot-no-backend = a partição dele não obtém mais nós do Slurm
node-pilot-silent = o nó dele, { $node }, ficou { $text_time } sem responder
node-pilot-no-worker = o worker de { $node } não respondeu; ele deve estar conectado e ser tão recente quanto o head
node-pilot-bad-answer = a resposta do worker não faz sentido
node-slurm-not-found = o sbatch, o squeue e o scancel do Slurm não estão { $text_place }; defina `commands` em [partition.slurm]
node-slurm-on-path = no PATH do worker
node-slurm-in-folder = em /{ $path }
node-slurm-failed = { $name } falhou ({ $text_status })
node-slurm-silent =
    { $count ->
        [one] o Slurm não respondeu em { $count } segundo
       *[other] o Slurm não respondeu em { $count } segundos
    }
node-slurm-too-much = um dos comandos do Slurm imprime demais
node-slurm-no-job = o sbatch não indica nenhum job: { $output }
node-slurm-helper = o auxiliar dos comandos do Slurm falhou: { $text }

## Why a job could not start

job-cannot-run = não é possível executar { $program }
job-cannot-enter-folder = não é possível entrar na pasta de trabalho { $path }
job-cannot-write-output = não é possível gravar o arquivo de saída { $path }
job-cannot-read-input = não é possível ler o arquivo de entrada { $path }
job-isolation-needs-root = --private-tmp e --no-network precisam de um worker que seja root
job-task-prolog-run = não é possível executar o --task-prolog
job-task-prolog-failed = o --task-prolog falhou com { $text_status }
job-task-prolog-output = o --task-prolog imprimiu mais de { $max } bytes
job-launcher-ranks = um lançador precisa de ranks
job-x11-display = não é possível abrir um display X11
job-cpu-bind-outside = --cpu-bind não dá à tarefa { $task } deste nó nenhuma das CPUs da etapa, que são { $cpus }; liste só essas, ou use threads ou cores
job-pmix-disabled = o programa usa Open MPI, que precisa de PMIx; remova --mpi
job-pmix-unavailable = o Open MPI precisa de PMIx, e em { $node } { $text }; use mpirun ou peça a um administrador que instale a libpmix
node-pmix-directory = não é possível criar um diretório para o PMIx
node-pmix-start = não é possível iniciar o servidor PMIx
node-pmix-crashed = o servidor PMIx caiu
node-pmix-load = não é possível carregar a libpmix
node-cannot-start-job = o nó não consegue iniciar o job: { $text }
node-cannot-start-process = o nó não consegue iniciar um processo { $role }: { $text }
node-spool-unwritable = o nó não consegue gravar no spool: { $text }
node-spool-write = não é possível gravar no spool
node-supervisor-start = não é possível iniciar um supervisor
node-fork = não é possível criar um processo
node-helper-failed = um auxiliar do worker falhou: { $text }
node-prolog = o prolog do job { $count } { $text }
node-epilog = o epilog do job { $count } { $text }
node-health-check = o teste de saúde { $text }
node-health-pending = o primeiro teste de saúde dele não terminou
node-script-unrunnable = { $path } não pode ser executado
node-script-exited = terminou com o código { $code }
node-script-killed = foi morto por { $text_status }
node-script-slow = levou mais de { $text_time }
node-account-lookup = não é possível consultar a conta { $name } ({ $text })
node-no-answer = não há resposta
node-account-failed = não é possível consultar a conta { $name }
node-account-timeout = a consulta da conta não tem resposta
node-no-account = este nó não tem uma conta { $name } com o uid { $uid }
node-account-groups = não é possível listar os grupos da conta
node-not-root = o worker deste nó não é root, por isso só executa os jobs do próprio usuário
node-keyring = não é possível criar um chaveiro
node-become = não é possível mudar para o usuário { $name }
node-parent-gone = o processo pai não existe mais
node-disk-full = o disco de { $path } está cheio; libere espaço
node-scratch-unmeasured = o espaço temporário não foi medido
node-scratch-root = não é possível usar { $path } como espaço temporário
node-folder-not-owned = pertence a outro usuário ou não é uma pasta; remova-o
node-scratch-directory = não é possível criar o diretório temporário { $path }
node-scratch-space = não é possível criar o espaço temporário do job
node-scratch-allocate = não é possível reservar { $size }: { $text }
node-scratch-loop = não é possível conectar um dispositivo loop
node-scratch-mkfs = mkfs.ext4 falhou: { $output }
node-scratch-mount = não é possível montá-lo
node-private-tmp = não é possível criar o /tmp do job
node-private-shm = não é possível criar o /dev/shm do job
node-namespace = não é possível criar um namespace { $name }
node-namespace-enter = não é possível entrar nos namespaces do job
node-isolate-mounts = não é possível isolar as montagens do job
node-loopback = não é possível ativar o loopback do job
node-cgroup-create = não é possível criar o cgroup { $path }
node-cgroup-write = não é possível gravar { $value } em { $path }
node-cgroup-devices = não é possível anexar um programa BPF para negar dispositivos

## WebAssembly modules

job-compiler-start = não é possível iniciar o compilador
job-module-invalid = o módulo não é WebAssembly válido para o turno: { $error }
job-compile-slow = o módulo levou mais de { $text_time } para compilar; diminua-o
job-compile-memory = o módulo precisou de mais de { $size } de memória para compilar; diminua-o
job-compiler-failed = o compilador do módulo falhou ({ $text_status }): { $error }
node-module-cache-write = não é possível gravar no cache de módulos do nó
node-module-cache-gone = o módulo compilado sumiu do cache do nó; envie o job de novo
job-module-no-start = o módulo não tem função _start; compile-o como comando WASI, com um main
job-component-not-command = o componente não é um wasi:cli/command
job-module-import = o módulo precisa de algo que o WASI do turno não oferece
job-guest-folder = um módulo não pode ter { $path } como pasta de trabalho
job-guest-mount = não é possível montar a pasta { $path }
job-guest-kernel-stream = a entrada e a saída de um módulo não podem ficar em /proc nem em /sys
job-guest-folder-stream = a entrada de um módulo não pode ser uma pasta; indique um arquivo
job-guest-open-folder = não é possível abrir a pasta { $path }
job-guest-folder-replaced = ela foi substituída enquanto o job iniciava; envie o job novamente
node-guest-no-sandbox = o nó não consegue criar o sandbox do processo do módulo: { $error }
node-compiler-no-sandbox = o nó não consegue criar o sandbox do processo do compilador: { $error }
job-guest-kernel-folder = ela leva a { $path }, que os módulos não podem ver; escolha uma pasta sua
node-list-mounts = não é possível listar as montagens
job-guest-hidden = as entradas ocultas de um diretório pessoal são fechadas ao sandbox; use um arquivo fora delas
job-guest-linked-from-hidden = uma entrada oculta do seu diretório pessoal aponta para esse lugar, por isso ele é fechado ao sandbox; use outro
job-guest-state-folder = a pasta de estado do turno é fechada ao sandbox; use uma pasta sua
job-guest-link-out = um link leva para fora da pasta do job, e um job isolado pode tê-lo criado; informe o caminho real
job-guest-trapped = o módulo foi interrompido por um erro: { $text }
job-guest-memory = o módulo ficou sem memória: tem { $limit } e queria { $wanted }
job-guest-output = o módulo imprimiu mais que o limite de { $limit }; grave resultados grandes em um arquivo
job-guest-files = os arquivos do módulo passaram do limite de { $limit }; grave menos ou peça a um administrador que aumente max_files
job-guest-open-files = o módulo tem mais de { $max } arquivos abertos; feche os que ele não usa mais
job-guest-stripped = (o módulo não tem símbolos; compile-o com -g para ver nomes e linhas)
job-runner-crashed = o executor caiu
job-launcher-gone = o lançador não existe mais: { $text }
node-mpi-load = não é possível carregar a biblioteca MPI deste nó ({ $error }); { $text_advice }
node-mpi-abi = a biblioteca MPI deste nó não tem a ABI do MPICH; { $text_advice }
node-mpi-start = a biblioteca MPI deste nó não inicia
node-mpi-advice = peça a um administrador que instale o MPICH (Debian: libmpich12) ou defina mpi_library em [worker]

## Faults of GPUs

node-gpu-out = a GPU { $count } está fora de serviço: { $text }
node-gpu-xid = Xid { $count }, { $text }
node-gpu-ecc = um erro de memória que o ECC não conseguiu corrigir
node-gpu-ecc-count = o ECC não conseguiu corrigir { $errors } dos erros de memória dela
node-gpu-double-bit = um erro ECC de dois bits
node-gpu-retire = não foi possível desativar memória defeituosa
node-gpu-nvlink = um erro de NVLink
node-gpu-bus = ela se desconectou do barramento
node-gpu-firmware = o firmware dela falhou
node-gpu-reset = ela precisa ser reiniciada
node-gpu-missing = o nó não tem essa GPU
node-gpu-vanished = ela sumiu, e o NVML não a encontra mais
node-gpu-unreadable = o NVML não consegue descrevê-la: { $error }
node-gpu-mig = ela está no modo MIG, que o turno não aceita; desative-o com `nvidia-smi -mig 0`
    .portal = ela está no modo MIG, que o turno não aceita; um administrador precisa desativá-lo no nó
node-gpu-not-found = ela está configurada, mas o NVML encontra { $found }; altere `gpus` ou remova-o
node-gpu-stray = { $text_process } a usa fora de um job
node-gpu-process = o processo { $count }
node-gpu-user-process = o processo { $pid } ({ $name }) de { $user }
node-nvml-pending = o NVML ainda não respondeu
node-nvml-missing = não é possível carregar o NVML ({ $error }); instale o driver da NVIDIA
node-nvml-no-driver = o módulo de kernel da NVIDIA não está carregado; execute `modprobe nvidia` ou recompile-o para este kernel
    .portal = o módulo de kernel da NVIDIA não está carregado; um administrador precisa carregá-lo ou recompilá-lo para este kernel
node-nvml-mismatch = o NVML e o módulo de kernel carregado têm versões diferentes, como após uma atualização do driver; reinicie a máquina
node-nvml-broken = o NVML { $text }; veja o que dizem `nvidia-smi` e `dmesg`
    .portal = o NVML { $text }; um administrador precisa examinar o nó
node-nvml-fails = falha: { $error }
node-nvml-unasked = não pode ser consultado: { $text }
node-nvml-silent = não responde
node-nvml-crashed = caiu

## A job's output

file-output-readers = você já está lendo { $max } saídas; feche algumas
file-output-too-many = você está lendo saídas demais; feche algumas
file-output-start-failed = o job { $id } não pôde começar: { $text }
file-output-none = o job { $id } não tem saída: ele { $text }
file-output-cancelled = foi cancelado antes de começar
file-output-not-started = não começou; acompanhe-o para esperar
    .portal = não começou; a página dele mostrará a saída quando ele rodar
file-output-srun = o job { $id } não tem arquivo de saída: a saída vai para o srun
file-output-imported = o job { $id } rodou no Slurm, que não registrou o nome do seu arquivo de saída
file-output-unreadable = não é possível ler a saída do job, { $path }
file-output-device = a saída do job vai para { $path }, que não guarda nada
file-output-changed = { $path } mudou depois que o job terminou, então só o seu dono pode lê-lo
file-reader-start = não é possível iniciar um leitor: { $text }
node-lost = o nó foi perdido
node-read-failed = o nó não conseguiu continuar a leitura
node-stopped-answering = o worker de { $node } parou de responder
node-stopped-answering-retry = o worker de { $node } parou de responder; tente de novo
node-not-connected = o worker de { $node } não está conectado; tente de novo quando ele voltar

## Uploads and downloads

file-transfers = você tem { $max } transferências abertas; espere algumas terminarem
file-job-not-started = o job { $id } não tem arquivos: ele não começou
file-no-such-node = nenhum nó { $name } aceita seus jobs; `turno nodes` mostra os nós
    .portal = nenhum nó { $name } aceita seus jobs; a visão geral mostra os nós
file-no-node = nenhum nó está conectado para guardar arquivos; tente mais tarde
file-folder-in-use = o job { $id } usa esta pasta; espere-o terminar ou cancele-o
file-upload-busy = há outro envio seu em andamento; espere-o terminar
file-no-such-upload = você não tem nenhum envio { $id }; `turno uploads` mostra seus envios
    .portal = você não tem nenhum envio { $id }; “Uso e limites” mostra seus envios
file-too-many-uploads = um usuário tem no máximo { $max } envios; exclua alguns com `turno uploads`
    .portal = um usuário tem no máximo { $max } envios; exclua alguns em “Uso e limites”
file-upload-too-large = um envio comporta no máximo { $size } e { $max } arquivos; divida-o ou empacote os arquivos pequenos
file-no-room = não há espaço para { $text_files } ({ $text_size })
file-no-upload-place = { $text }; peça a um administrador um lugar para os envios
file-upload-incomplete = o envio não chegou inteiro: { $text }
file-stalled = ele travou
file-connection-broke = a conexão caiu
file-head-stopping = o head está parando; tente de novo
file-helper-start = não é possível iniciar o auxiliar de arquivos: { $text }; avise um administrador
file-query = a consulta só aceita path=
file-query-one = indique um só arquivo, como em ?path=data/input.txt
    .portal = escolha um arquivo na página do job
file-cannot = não é possível { $text_action }: { $text }
file-action-make-folder = criar a pasta { $path }
file-action-make-link = criar o link { $path }
file-action-delete = excluir por completo { $path }
file-action-open-directory = abrir o diretório do job, { $path }
file-cannot-read = não é possível ler { $path }
file-cannot-write = não é possível gravar { $path }
file-cannot-open = não é possível abrir { $path }
file-cannot-enter = não é possível entrar em { $path }
file-cannot-list = não é possível listar { $path }
file-cannot-make = não é possível criar { $path }
file-cannot-measure = não é possível medir { $path }
file-cannot-send = não é possível enviar os arquivos: { $text }
file-link-leads-out = um link leva para fora da pasta
file-outside = { $path } não está dentro da pasta; escreva um caminho que não comece com / nem contenha ..
file-path-too-long = { $path } passa do limite de { $size } ou { $max } partes; encurte o caminho
file-path-empty = o caminho está vazio; informe o nome do arquivo
file-is-folder = { $path } é uma pasta; baixe-a como um pacote
    .portal = { $path } é uma pasta; use “Baixar tudo” na página do job
file-special = { $path } é um pipe, um socket ou um dispositivo, por isso não tem conteúdo a enviar
file-shrank = { $path } diminuiu enquanto era enviado
file-too-many-files = há mais de { $max } arquivos; baixe-os em partes
file-archive-entries = um arquivo tar tem no máximo { $max } entradas
file-hard-link = { $path } é um link físico; crie o arquivo tar com --hard-dereference
file-odd-entry = { $path } não é arquivo, pasta nem link; remova-o
file-not-kept = { $path } não chegou inteiro, e não foi guardado ({ $text }); tente de novo
file-unsafe-link = { $path } é um link que pode levar para fora da pasta; coloque o próprio arquivo no lugar dele
file-exists = { $path } já existe e não é uma pasta; mova-o ou escolha outro lugar
file-folder-exists = { $path } já é uma pasta; mova-a ou escolha outro lugar
file-bad-archive = isto não é um arquivo tar completo e sem compressão: { $text }
file-archive-header = um cabeçalho é longo demais
file-archive-short = ele está truncado
file-archive-trailing = há mais dados depois do fim

## Partitions, parts of nodes and more time

job-partition-groups = { $name } é só para os grupos Unix { $names }; fale com um administrador
job-partition-accounts = { $name } é só para as contas { $names }; indique uma com --account
job-partition-denied-account = { $name } não é para a conta do job; indique outra com --account
job-partition-qos = { $name } é só para as QOS { $names }; indique uma com --qos
job-partition-denied-qos = { $name } não é para a QOS { $qos }; indique outra com --qos
job-partition-node-limit = o limite de nós de { $name } é { $max } e o job precisa de mais; peça menos
job-partition-closed = a equipe fechou { $names } para novos jobs; escolha outra partição ou tente mais tarde
job-reserved-part = a reserva { $name } tem cpu={ $cpus },mem={ $memory },gres/gpu={ $gpus } em um nó; não peça mais
job-into-maintenance = o job { $job } agora pode avançar sobre a manutenção { $name }, que começa em { $start }
job-into-reservation = o job { $job } agora pode avançar sobre a reserva { $name }, que começa em { $start }
job-time-not-running = o job { $job } não está em execução, então não pode receber mais tempo
job-time-stopping = o job { $job } está sendo parado
job-time-unlimited = o job { $job } não tem limite de tempo
job-time-too-long = isso é mais do que qualquer job pode durar; peça menos
job-time-maintenance = o job avançaria sobre a manutenção de { $start }; ele pode ter no máximo { $time } a mais
job-time-owner = só o dono de um job pode pedir mais tempo para ele
job-time-one-task = o tempo adicional é para uma tarefa de um array; indique-a como 12_3
job-time-amount = diga de quanto tempo a mais o job precisa
job-time-already = o job { $job } já tem o limite de tempo { $time }
job-time-only = um pedido de mais tempo indica um job e não pede mais nada
job-time-or-exception = conceda o que o chamado pede: mais tempo ou uma exceção
job-time-permission = só um administrador pode conceder mais tempo, ou alguém do suporte que não o tenha pedido

## Texts of the system and of libraries

os-not-permitted = operação não permitida (erro 1 do sistema)
os-not-found = o arquivo ou a pasta não existe (erro 2 do sistema)
os-io = erro de entrada/saída (erro 5 do sistema)
os-arguments = a lista de argumentos é longa demais (erro 7 do sistema)
os-exec-format = formato de executável inválido (erro 8 do sistema)
os-again = recurso temporariamente indisponível (erro 11 do sistema)
os-memory = não é possível alocar memória (erro 12 do sistema)
os-denied = permissão negada (erro 13 do sistema)
os-busy = dispositivo ou recurso ocupado (erro 16 do sistema)
os-exists = o arquivo já existe (erro 17 do sistema)
os-not-directory = não é uma pasta (erro 20 do sistema)
os-is-directory = é uma pasta (erro 21 do sistema)
os-invalid = argumento inválido (erro 22 do sistema)
os-open-files = arquivos abertos demais (erro 24 do sistema)
os-text-busy = o executável está em uso (erro 26 do sistema)
os-file-too-large = arquivo grande demais (erro 27 do sistema)
os-disk-full = não há mais espaço no disco (erro 28 do sistema)
os-disk-full-bare = não há mais espaço no disco
os-read-only = sistema de arquivos somente leitura (erro 30 do sistema)
os-broken-pipe = a outra ponta fechou a conexão (erro 32 do sistema)
os-name-too-long = nome de arquivo longo demais (erro 36 do sistema)
os-not-empty = a pasta não está vazia (erro 39 do sistema)
os-link-loop = níveis demais de links simbólicos (erro 40 do sistema)
os-reset = a outra ponta cortou a conexão (erro 104 do sistema)
os-timed-out = o tempo da conexão se esgotou (erro 110 do sistema)
os-refused = conexão recusada (erro 111 do sistema)
os-no-route = não há rota até a máquina (erro 113 do sistema)
os-stale = referência de arquivo obsoleta (erro 116 do sistema)
os-quota = a cota de disco foi excedida (erro 122 do sistema)
os-quota-musl = a cota de disco foi excedida (erro 122 do sistema)
os-exit-status = o código de saída { $count }
os-signal = sinal { $count } ({ $name })
os-deadline = o tempo de espera se esgotou
os-unexpected-end = fim de arquivo inesperado
os-trap-unreachable = trap do wasm: a instrução `unreachable` foi executada
os-trap-bounds = trap do wasm: acesso à memória fora dos limites
os-trap-stack = trap do wasm: a pilha de chamadas se esgotou
os-trap-division = trap do wasm: divisão inteira por zero
os-trap-overflow = trap do wasm: estouro de inteiro
