# Refusals, warnings and causes about people, rules, tickets and the portal.

## Frames of violations

rule-violation = { $text }. { $message } (regra { $rule })
rule-violation-article = { $text }. { $message } (regra { $rule }, artigo { $article })
rule-limit = { $text } (limite { $limit })
    .portal = { $text }

## Amounts and the names of limits

# This has no value, so it matches no text. Other messages insert it.
rule-limit-name =
    .words =
        { $limit ->
            [job_cpus] CPUs por job
            [job_gpus] GPUs por job
            [job_memory] Memória por job
            [job_nodes] Nós por job
            [job_time] Tempo por job
            [running_jobs] Jobs simultâneos
            [running_cpus] CPUs simultâneas
            [running_gpus] GPUs simultâneas
            [running_memory] Memória simultânea
            [queued] Jobs na fila
            [cpu_hours] Horas de CPU
            [gpu_hours] Horas de GPU
            [disk_space] Espaço em disco
            [disk_files] Arquivos em disco
            [signature] Assinatura
           *[other] { $limit }
        }
rule-amount = { $limit } = { $text }
    .portal = { rule-limit-name.words } = { $text }
rule-amounts = { $limit } = { $text }, { $text_more }
    .portal = { rule-limit-name.words } = { $text }, { $text_more }
rule-amount-memory = { $size } de memória
rule-amount-disk = { $size } de espaço em disco
rule-amount-cpu-hours =
    { $count ->
        [0] { $count } horas de CPU
        [one] { $count } hora de CPU
       *[other] { $count } horas de CPU
    }
rule-amount-gpu-hours =
    { $count ->
        [0] { $count } horas de GPU
        [one] { $count } hora de GPU
       *[other] { $count } horas de GPU
    }
rule-amount-whole-nodes = { $text } ao ocupar nós inteiros com --exclusive
rule-amount-whole-cores = { $text } ao ocupar todas as threads dos seus núcleos
rule-write-size = escreva um tamanho com a unidade, como "64G"
rule-write-time = escreva um tempo com a unidade, como "12h" ou "2d"
rule-write-count = escreva um número inteiro a partir de 0

## Limits

rule-own-limit = o limite
rule-shared-limit = o limite compartilhado
rule-no-time-limit = o job não tem limite de tempo; informe um com --time
    .portal = o job não tem limite de tempo; preencha “Limite de tempo”
rule-job-time = o job pede um tempo de { $asked }; peça --time={ $max } ou menos
    .portal = o job pede um tempo de { $asked }; coloque { $max } ou menos em “Limite de tempo”
rule-no-jobs = nenhum job pode ser executado aqui; peça uma exceção à equipe
rule-job-hours =
    o job poderia consumir { $text_asked }, e o limite é de { $text_max } por { $period ->
        [day] dia
        [week] semana
        [year] ano
       *[month] mês
    }; peça menos tempo
rule-job-size = o job pede { $text_asked }, e o limite é de { $text_max }; peça menos
rule-job-at-once = o job pede { $text_asked }, e { $text_limit } é de { $text_max } ao mesmo tempo; peça menos
rule-hours-used =
    ele poderia consumir { $text_asked }, e o limite { $period ->
        [day] de hoje
        [week] desta semana
        [year] deste ano
       *[month] deste mês
    } é de { $text_max }, com { $text_used } já em consumo ou em reserva para jobs em execução; ele começa quando elas bastarem, ou antes, com um limite de tempo menor
rule-in-use = { $text_limit } é de { $text_max } ao mesmo tempo, com { $text_used } em uso; ele começa quando jobs suficientes terminarem
rule-queue-full = { $text_limit } de jobs ou tarefas na fila é { $max }; já há { $waiting } e você pede mais { $asked }; envie menos, ou mais tarde
rule-partition-closed = você não tem acesso à partição { $partition }; use --partition={ $name }
    .portal = você não tem acesso à partição { $partition }; escolha { $name } em “Partição”
rule-partition-closed-two = você não tem acesso à partição { $partition }; use --partition={ $name } ou { $other }
    .portal = você não tem acesso à partição { $partition }; escolha { $name } ou { $other } em “Partição”
rule-partition-closed-three = você não tem acesso à partição { $partition }; use --partition={ $name }, { $second } ou { $other }
    .portal = você não tem acesso à partição { $partition }; escolha { $name }, { $second } ou { $other } em “Partição”
rule-disk-used = o uso é de { $text_used }, e o limite é de { $text_max }; exclua arquivos e execute `turno user measure`
    .portal = o uso é de { $text_used }, e o limite é de { $text_max }; exclua arquivos e use “Medir agora” em “Uso e limites”
rule-disk-upload = o envio tem pelo menos { $text_files } ({ $text_size }), e seu limite de { $text_max } deixa { $text_left }; envie menos, ou libere espaço com `turno uploads`, ou exclua arquivos e execute `turno user measure`
    .portal = o envio tem pelo menos { $text_files } ({ $text_size }), e seu limite de { $text_max } deixa { $text_left }; envie menos, ou vá a “Uso e limites” para excluir envios antigos, ou para usar “Medir agora” depois de excluir arquivos

## Other rules about jobs

rule-mail-address = { $address } não é o seu endereço; remova --mail-user
rule-mail-domain = { $text }, ou use um de { $text_domain }
rule-idle-gpu = uma GPU do job está ociosa há { $time }
rule-idle-gpu-last = { $text }, e o job será cancelado se continuar assim por { $time }
rule-native-code = ele executa código nativo
rule-owner-suspended = o acesso do dono foi suspenso
rule-owner-revoked = o acesso do dono foi revogado

## Signatures and cases

rule-signature = { $text_place }: há uma correspondência com a assinatura { $id } ({ $words })
rule-signature-program = { $text_place }, que executa { $program }, corresponde à assinatura { $id } ({ $words })
rule-signature-line = a linha { $count } do script
rule-signature-process = o comando de um processo
rule-signature-file = o arquivo de um programa em execução
rule-signature-exempt = { $text }; se for um trabalho legítimo, peça à equipe que o isente
rule-no-case = não existe o caso { $id }; `turno case list` mostra os casos
    .portal = não existe o caso { $id }; eles estão em “Casos de infração”
rule-case-closed = o caso { $id } já foi encerrado por { $name }

## What the rules require of a person

rule-access-ended =
    o acesso de { $name } está { $text_state ->
        [revoked] revogado
        [suspended] suspenso
       *[other] { $text_state }
    }; `turno user show` diz por quê, e a equipe analisa recursos
    .portal =
        o acesso de { $name } está { $text_state ->
            [revoked] revogado
            [suspended] suspenso
           *[other] { $text_state }
        }; o motivo está em “Configurações”, e a equipe analisa recursos
rule-suspended-until = suspenso até { $until }
rule-access-expired = o acesso de { $name } expirou em { $time }; peça a um administrador que o prorrogue
rule-other-uid = o cadastro de { $name } tem outro uid; peça a um administrador que execute `turno user set { $same_name }`
    .portal = o cadastro de { $name } tem outro uid; peça a um administrador que salve esse cadastro de novo em “Pessoas”
rule-not-approved = seu pedido de acesso ainda não foi aprovado
rule-not-registered = você não tem cadastro; peça acesso com `turno user request`
    .portal = você não tem cadastro; peça acesso primeiro
rule-no-purpose = você não tem uma finalidade cadastrada; informe a sua a um administrador
rule-no-sponsor = você não tem um responsável ativo; peça a um administrador que cadastre um
rule-rules-changed = as regras mudaram desde que você as aceitou; execute `turno rules accept`
    .portal = as regras mudaram desde que você as aceitou; leia e aceite-as de novo
rule-rules-not-accepted = você não aceitou as regras; execute `turno rules accept`
    .portal = você não aceitou as regras; leia e aceite-as primeiro
rule-rules-outdated = estas não são as regras em vigor; leia-as de novo
rule-needs-purpose = diga para que é (--purpose)
    .portal = preencha “Finalidade”
rule-needs-sponsor = informe a conta do seu responsável (--sponsor)
    .portal = informe o nome de usuário do seu responsável em “Responsável”

## The policy

rule-policy-stays = { $text }; a política em vigor é mantida
rule-policy-folder = não é possível ler a pasta da política { $path }
rule-policy-unknown-name =
    a regra { $rule } cita { $kind ->
        [partition] a partição
        [account] a conta
       *[QOS] a QOS
    } { $name }, que não existe neste cluster
rule-policy-unknown-profile = alguns usuários têm o perfil { $profile }, que não está na política; eles recebem o default_profile dela, se houver

## Exceptions and sanctions

rule-unknown = não existe a regra { $rule }; `turno policy show` mostra as regras
    .portal = não existe a regra { $rule }; elas estão em “Política”
rule-exception-end = o fim deve ser no futuro, e em até dez anos
rule-exception-profile = a regra { $rule } não vale para o perfil de { $name }; `turno user show { $same_name }` mostra as que valem
    .portal = a regra { $rule } não vale para o perfil de { $name }; a página dessa pessoa em “Pessoas” mostra as que valem
rule-exception-limit = a regra { $rule } não tem o limite { $limit }; `turno policy show` mostra os dela
    .portal = a regra { $rule } não tem o limite “{ rule-limit-name.words }”; os dela estão em “Política”
rule-exception-signature = a regra { $rule } não tem essa assinatura; `turno case list` mostra as detectadas
    .portal = a regra { $rule } não tem essa assinatura; as detectadas estão em “Casos de infração”
rule-whole = a regra inteira
rule-exception-lower = { $name } já tem uma exceção para { $text } até { $until }, e esta a encurtaria ou reduziria; feche o chamado, ou encerre aquela exceção antes
rule-exception-unknown = { $name } não tem essa exceção a essa regra; `turno exception list` mostra as exceções
    .portal = { $name } não tem essa exceção a essa regra; elas estão em “Exceções em vigor”
rule-exception-lifted = a regra { $rule } está dispensada por inteiro, então os limites concedidos não valem; `turno exception end { $name } { $same_rule } --only whole` encerra isso
    .portal = a regra { $rule } está dispensada por inteiro, então os limites concedidos não valem; encerre essa exceção em “Exceções em vigor”
rule-exception-overruled = a exceção concede { $text_granted } na regra { $rule }, mas a regra { $other } ainda tem { $limit } em { $text_max }; ela também precisa de uma exceção
    .portal = a exceção concede { $text_granted } na regra { $rule }, mas a regra { $other } ainda tem “{ rule-limit-name.words }” em { $text_max }; ela também precisa de uma exceção
rule-sanction-revoked = o acesso de { $name } está revogado; restabeleça-o primeiro
rule-sanction-end = só uma suspensão tem data de fim; remova-a
rule-sanction-none = o acesso de { $name } não está suspenso nem revogado

## Permissions

permission-read-job = só o dono de um job, um administrador, a equipe de suporte ou o responsável pela turma dele podem vê-lo
permission-cancel-job = só o dono de um job ou um administrador podem cancelá-lo ou enviar-lhe um sinal
permission-change-job = só o dono de um job ou um administrador podem alterá-lo
permission-rerun-job = só o dono de um job pode executá-lo de novo
permission-job-step = só o dono de um job pode executar uma etapa nele ou conectar-se a ele
permission-contained = um job confinado não pode fazer isso; faça-o de fora do job
permission-contained-job = um job confinado só alcança os jobs confinados do seu dono com a mesma imagem e as mesmas montagens, e sem mais rede; faça isso de fora do job
permission-contained-step = um job confinado só inicia etapas em si mesmo e nos jobs que enviou
permission-job-files = só o dono de um job pode listar ou baixar os arquivos dele
permission-release-job = um administrador reteve este job, e só um administrador pode liberá-lo
permission-raise-time = só um administrador pode aumentar o limite de tempo de um job em execução
permission-suspend-job = só um administrador pode suspender ou retomar um job; `scancel --full --signal=STOP` pausa um job seu
    .portal = só um administrador pode suspender ou retomar um job
permission-nice = só um administrador pode dar um nice negativo; use 0 ou mais
permission-other-users = isto é para outros usuários
permission-report = só um administrador ou um auditor podem obter um relatório sobre outros usuários
permission-nodes = só um administrador pode gerenciar os nós
permission-add-machine = só um administrador pode adicionar uma máquina, no head e como root ou o usuário do head
permission-doctor = só um administrador pode verificar o banco de dados e o e-mail do head
permission-tokens = só um administrador pode gerenciar os tokens de outro usuário
permission-links = os links são criados no head ou em um nó de login; execute `turno login` lá, ou entre por e-mail
permission-see-person = só a pessoa, o responsável por ela e a equipe podem ver isto
permission-someone-else = só um administrador pode fazer isto por outra pessoa
permission-sponsor = só o responsável ou um administrador podem fazer isto, no head ou com um token
    .portal = só o responsável ou um administrador podem fazer isto
permission-people = só um administrador pode gerenciar pessoas, suas exceções e contas; peça em um chamado
permission-reload-policy = só um administrador pode recarregar a política
permission-try-policy = só um administrador ou um auditor podem testar uma política com o histórico
permission-try-signatures = assinaturas novas vasculham os scripts de outras pessoas, então só um administrador pode testá-las
permission-see-cases = só a equipe pode ver os casos
permission-close-case = só pode encerrar um caso um administrador, ou alguém do suporte a quem ele não se refira
permission-audit = só um administrador ou um auditor podem ler o registro de auditoria
permission-see-ticket = só o solicitante, quem está em cópia e a equipe podem ver um chamado
permission-ticket-people = só o solicitante e a equipe podem alterar quem está em um chamado
permission-notes = as notas são para a equipe, e não para o solicitante de um chamado
permission-support = só a equipe de suporte e os administradores podem fazer isto, no head ou com um token
    .portal = só a equipe de suporte e os administradores podem fazer isto
permission-failed-mail = só um administrador pode repetir ou descartar e-mails
permission-other-tokens = só um administrador que seja root ou o usuário do head pode criar tokens de outro usuário
permission-token-roles = seus tokens levam seus papéis, então crie-os no head
permission-confirm-address = só o dono da conta, root ou o usuário do head podem confirmar um endereço que dá acesso a ela

## Signing in, and tokens

sign-in-account-lookup = o head não consegue consultar sua conta (uid { $uid }); tente de novo ou avise um administrador
sign-in-uid-differs = o uid { $uid } é em { $text_machine } uma conta diferente da do head ({ $name }); peça a um administrador que as faça coincidir
sign-in-standby = um head de reserva
sign-in-account-gone = a conta Unix desta sessão não existe mais; entre de novo
sign-in-no-token = { $text }; `turno token create` no cluster gera um
    .portal = { $text }; crie um em “Configurações”
sign-in-send-token = envie um token, como Authorization: Bearer TOKEN
sign-in-bad-token = o token é desconhecido, expirou ou foi revogado
sign-in-node-port = esta porta é para os nós; a API está no `listen` do head
sign-in-device-unknown = nenhuma máquina espera com este código; confira-o, ou execute `turno login` de novo
sign-in-device-too-many = há máquinas demais esperando para entrar; tente de novo em alguns minutos
sign-in-device-refused = o código foi recusado ou expirou; execute `turno login` de novo
sign-in-no-portal = este head não oferece o portal no momento
sign-in-unknown = você não tem essa sessão; talvez ela tenha terminado
sign-in-no-mail = este cluster não envia links por e-mail; execute `turno login` nele
sign-in-link-used = este link já foi usado, ou tem mais de { $minutes } minutos; peça outro
sign-in-no-unix-account = não existe a conta Unix { $name }
sign-in-token-name = o nome do token
sign-in-token-time = um token dura de um segundo a dez anos
sign-in-too-many-tokens = um usuário tem no máximo { $max } tokens; revogue alguns com `turno token revoke`
    .portal = um usuário tem no máximo { $max } tokens; revogue alguns em “Configurações”
sign-in-token-unknown = esse token não existe; `turno token list` mostra os ids
    .portal = esse token não existe; talvez ele já tenha sido revogado

## Requests to the head

request-too-many-open = você tem { $max } requisições abertas; deixe algumas terminarem
request-too-many-connections = há conexões demais abertas; feche algumas
request-too-many-attempts =
    houve tentativas demais; tente de novo em { $count ->
        [one] { $count } segundo
       *[other] { $count } segundos
    }
request-no-database = o head não consegue usar o banco de dados no momento; tente de novo, e avise um administrador se continuar
request-standby = este head está de reserva para outro, ou não alcança o banco de dados; tente de novo, ou tente o outro head
request-late = { $text } não responde a tempo; veja o log do head
request-scheduler = o escalonador
request-database = o banco de dados
request-bad-id = { $value } não é um id; um id é um número inteiro
request-bad-address = o endereço não é UTF-8 válido; confira-o
request-bad-parameter = um parâmetro está errado
request-whole-number = informe um número inteiro
request-smaller-number = informe um número menor
request-no-route = não existe a rota { $path }; { $list } mostra as rotas
request-bad-method = esta rota não aceita { $method }

## People's records

person-what-full-name = o nome completo
person-what-purpose = a finalidade
person-what-address = o endereço
person-what-sponsor = o responsável
person-what-profile = o perfil
person-what-language = o idioma
person-what-identity = uma identidade
person-what-account = uma conta
person-what-reason = o motivo
person-what-title = o título
person-what-link = o link
person-bad-name = { $value } não é um nome de usuário; escreva o nome da conta Unix
person-needs-reason = informe um motivo, que vai para o registro de auditoria
person-bad-address = { $value } não é um endereço de e-mail; escreva um como name@example.org
person-bad-language = { $value } não é um idioma; escreva um código como en, pt, es ou fr
person-bad-date = { $value } não é uma data; escreva-a como 2030-12-31
person-unknown-choice =
    não existe { $kind ->
        [profile] o perfil
        [account] a conta
       *[other] { $kind }
    } { $name }; escolha entre { $names }
person-no-choices =
    { $kind ->
        [profile] não existe o perfil { $name }, nem nenhum outro; remova-o
       *[account] não existe a conta { $name }, nem nenhuma outra; remova-a
    }
person-too-many-items =
    uma pessoa tem no máximo { $max } { $items ->
        [exceptions] exceções
        [sanctions] sanções
        [publications] publicações
       *[other] { $items }
    }
person-too-many-accounts = uma pessoa tem no máximo { $max } identidades, e o mesmo número de contas
person-too-many-identities = uma pessoa tem no máximo { $max } identidades; fale com um administrador
person-shared-identity = { $identity } pertenceria a { $first } e a { $second }; remova de uma dessas pessoas
person-own-sponsor = { $name } não pode ser responsável por si
person-not-a-sponsor = { $sponsor } não pode ser responsável por { $name }; informe a conta de um usuário ativo com o papel de responsável
person-too-many = um cluster tem no máximo { $max } usuários
person-unknown = não existe o usuário { $name }; `turno user list` mostra os usuários
    .portal = não existe o usuário { $name }; eles estão em “Pessoas”
person-changed = o cadastro de { $name } mudou desde que foi mostrado; leia-o de novo e repita isto
person-needs-name = cada pessoa precisa de um nome
person-listed-twice = { $name } aparece duas vezes; mantenha uma
person-keeps-name = uma pessoa mantém o nome da sua conta Unix; remova "name"
    .portal = uma pessoa mantém o nome da sua conta Unix; ele não pode ser alterado
person-link-unregistered = só usuários cadastrados podem vincular um login; peça acesso primeiro
person-registered = { $name } já tem cadastro; escolha outro nome, ou altere essa pessoa com `turno user set { $same_name }`
    .portal = { $name } já tem cadastro; escolha outro nome, ou altere essa pessoa em “Pessoas”
person-no-unix-account = { $name } ainda não tem conta Unix
person-last-day-past = o último dia de { $name } já passou
person-other-uid = { $name } tem um uid diferente do anterior; se for a mesma pessoa, execute antes `turno user set { $same_name }`
    .portal = { $name } tem um uid diferente do anterior; se for a mesma pessoa, salve antes o cadastro de novo em “Pessoas”
person-roles-wait = o perfil e os papéis de { $name } só valem depois que um administrador aprovar ou adicionar essa pessoa
person-check-address = a conta Unix { $name } existe, e { $address } pede para entrar nela; verifique se é dessa pessoa
person-address-unconfirmed = { $address } não dá acesso como { $name } até que { $same_name } ou root execute `turno user confirm-address { $same_address } --user { $user }` no cluster
    .portal = { $address } não dá acesso como { $name } até que { $same_name } ou root use “Confirmar o endereço”
person-address-early = { $name } ainda não tem cadastro; confirme o endereço depois da aprovação
person-address-unknown = { $address } não é um endereço de { $name }; `turno user show { $same_name }` mostra os endereços
    .portal = { $address } não é um endereço de { $name }; abra a página de novo para vê-los
person-publication-changed = essa publicação foi alterada ou removida desde que foi mostrada; leia a lista de novo
person-publication-title = informe o título
person-publication-year = { $year } não pode ser o ano de uma publicação; informe um de { $first } a { $last }

## Requests for access

access-bad-name = o nome de uma conta começa com uma letra e tem até 32 caracteres: de a a z, dígitos, -, _ e .
access-asked-already = você já pediu a conta { $name }; escreva para a equipe
access-name-taken = o nome { $name } já está em uso; escolha outro ou, se for seu, execute `turno login` no cluster
access-too-many = há pedidos demais esperando resposta; escreva para a equipe
access-address-waits = já há um pedido pendente com o endereço { $address }; entre com um link por e-mail para vê-lo
access-address-known = o endereço { $address } já tem uma conta aqui; entre nela, ou escreva para a equipe
access-no-request = não há pedido pendente com esse nome; `turno user list` mostra os pedidos
    .portal = não há pedido pendente com esse nome; eles estão em “Pessoas”
access-none-of-yours = você não tem pedido de acesso; envie um primeiro
access-admin-fields = papéis, cotas, contas, identidades e validade são definidos por um administrador; remova-os
access-nothing-to-request =
    { $name } { $standing ->
        [suspended] está com o acesso suspenso
        [revoked] está com o acesso revogado
        [expired] está com o acesso expirado
       *[registered] já tem cadastro
    }, então não há o que pedir; fale com um administrador
access-in-person = { $name } já consta aqui, e deve pedir pessoalmente com `turno user request`
    .portal = { $name } já consta aqui, e deve pedir pessoalmente em “Pedir acesso”
access-request-waits = há um pedido pendente de { $name }; responda antes com `turno user approve { $same_name }` ou `decline`
    .portal = há um pedido pendente de { $name }; responda antes em “Pessoas”
access-declined-before = um pedido de { $name } já foi recusado antes
access-renamed = o pedido agora é para { $name }
access-last-day-past = o último dia já passou; informe um posterior com --expires
    .portal = o último dia já passou; informe um posterior em “Último dia”
access-not-confirmed = { $sponsor } não o confirmou; espere, ou execute `turno user confirm { $name }` no lugar dessa pessoa
    .portal = { $sponsor } não o confirmou; espere, ou use “Confirmar” no lugar dessa pessoa
access-check-addresses = a conta Unix { $name } existe, e { $giver } pede para entrar nela com um endereço; se ele for do dono da conta, marque a caixa no portal ou aprove com { $options }
    .portal = a conta Unix { $name } existe, e { $giver } pede para entrar nela com um endereço; se ele for do dono da conta, marque a caixa que diz isso
access-directory = { $text }; verifique o servidor de diretório e tente de novo
access-system-account = { $name } é uma conta do sistema; recuse este pedido
access-no-unix-account = não existe a conta Unix { $name }; crie-a, ou defina `create_account` na configuração
access-create-failed = { $program } { $text }; corrija isso e tente de novo
access-create-no-account = terminou bem, mas o head não vê essa conta
access-create-status = falhou ({ $text_status }): { $output }
access-create-unfinished = não pode ser executado até o fim: { $text }

## Importing people

import-line = linha { $count }: { $text }
import-not-csv = isto é uma planilha em formato próprio; salve-a como CSV
import-no-header = nenhuma linha dá nome às colunas; adicione uma como user,full name,email
import-two-columns = duas colunas dão o campo { $column }; exclua uma
import-no-rows = nenhuma linha vem depois dos nomes das colunas, na linha { $line }
import-mixed-dates = a linha { $line } tem { $date } e a linha { $other_line } tem { $other_date }; escreva todas as datas do mesmo jeito, de preferência como 2030-12-31
import-ambiguous-date = { $date } pode começar pelo dia ou pelo mês; diga qual com --dates dmy ou --dates mdy
    .portal = { $date } pode começar pelo dia ou pelo mês; diga qual em “Ordem das datas”
import-too-many-cells = a linha { $line } tem mais células do que colunas; coloque entre aspas o texto que tiver { $delimiter }
import-no-name = a linha { $line } não tem nome de usuário; preencha-o, ou exclua a linha
import-totals = a linha { $line } parece uma linha de totais; exclua-a
import-heading = a linha { $line } só tem { $name }, que não é uma conta Unix; exclua-a se for um título, ou preencha outra coluna
import-name-twice = { $name } está nas linhas { $first } e { $second }; mantenha uma
import-unused-column = a coluna { $title } não é usada
import-formula = { $value } é um erro da planilha; corrija a fórmula
import-shares = { $value } não é um número inteiro de cotas
import-role = { $value } não está entre user, sponsor, support, auditor e admin

## Accounts

account-bad-name = dê à conta um nome de até 64 letras, dígitos, -, _ e ., que não seja { $root }
account-configured = a configuração define a conta { $name }; altere-a lá
account-no-parent = não existe a conta { $name }; adicione-a primeiro
account-cycle = { $name } não pode ficar abaixo de si mesma; escolha outra conta superior
account-too-deep = as contas têm no máximo { $max } níveis
account-too-many = pode haver no máximo { $max } contas
account-unknown = não existe a conta { $name }; `turno account list` mostra as contas
    .portal = não existe a conta { $name }; elas estão em “Contas”
account-not-empty = { $member } ainda está na conta { $name }; esvazie-a primeiro

## Managing nodes and reservations

manage-name-nodes = informe de 1 a { $max } nós
manage-needs-reason = informe um motivo, que os usuários verão, como Reason="disco novo"
    .portal = preencha “Motivo”, que os usuários verão
reservation-keeps-name = uma reserva mantém o nome; exclua-a e crie outra
reservation-unknown-user = o head não conhece o usuário { $name }
reservation-exists = já existe uma reserva { $name }; altere-a ou exclua-a
    .portal = já existe uma reserva { $name }; escolha outro nome, ou exclua-a primeiro
reservation-running-jobs = ainda pode haver { $text_jobs } nestes nós nessa hora ({ $ids }); a execução não é interrompida
reservation-strands = estes jobs em espera não podem mais começar, e seus donos são avisados: { $ids }
reservation-gone-for-job = a reserva { $name } terminou ou foi excluída; limpe o ReservationName do job ou cancele-o
reservation-bad-name = dê à reserva um nome de até 64 letras, dígitos, -, _ e .
reservation-needs-nodes = informe os nós a reservar, ou ALL
reservation-needs-people = diga para quem ela é com Users=, Accounts= ou Groups=, ou informe Flags=MAINT
    .portal = diga para quem ela é em “Usuários” ou “Contas”, ou marque “Para manutenção”
reservation-bad-people = liste até { $max } usuários e contas, cada um só pelo nome
reservation-unknown-account = nenhuma conta se chama { $name }, então ela não tem membros; liste usuários
reservation-bad-end = a reserva deve terminar depois do início, e no futuro
reservation-repeats = uma reserva que se repete deve terminar antes de recomeçar
reservation-too-many = há { $max } reservas, que é o limite; exclua algumas
reservation-overlaps = a reserva { $name } tem alguns destes nós nessa hora; escolha outros, ou outro horário

## Tickets

ticket-what-subject = o assunto
ticket-what-text = o texto
ticket-what-attachments = o conjunto dos anexos
ticket-what-job = o id do job
ticket-advice-subject = coloque o resto no texto
ticket-advice-text = anexe um log longo como arquivo
ticket-advice-attachment = deixe-o no cluster e informe o caminho
ticket-advice-job = informe uma tarefa, ou o array inteiro
ticket-too-many-attachments = uma mensagem tem no máximo { $max } anexos; junte-os em um arquivo compactado
ticket-unknown = não existe o chamado { $id }; `turno ticket list --all` mostra os chamados
    .portal = não existe o chamado { $id }; confira o número
ticket-too-fast = você escreveu ou anexou muita coisa em pouco tempo; espere alguns minutos
ticket-full = um chamado comporta no máximo { $max } mensagens; abra outro
ticket-too-many-copies = um chamado tem no máximo { $max } pessoas em cópia
ticket-empty = escreva um assunto ou algum texto
ticket-empty-subject = o assunto está vazio
ticket-empty-reply = a resposta está vazia; escreva algo
ticket-empty-reply-or-file = a resposta está vazia; escreva algo, ou anexe um arquivo
ticket-report-changed = o relatório não é o que o turno forneceu; remova-o, ou anexe o seu como arquivo
ticket-no-attachment = o chamado { $id } não tem o anexo { $number }
ticket-unknown-user = não existe o usuário { $name }; informe o nome da conta
ticket-outside-address = { $address } não é o endereço de nenhum usuário; informe um usuário, ou peça à equipe que o coloque em cópia
ticket-not-copied = { $name } não está em cópia no chamado { $id }
ticket-not-staff = { $name } não é da equipe; escolha alguém com o papel de suporte ou de administração
ticket-merge-full = juntos, eles passariam de { $max } mensagens; em vez disso, feche um
ticket-merged-already = o chamado { $id } já foi juntado, ou é o mesmo que o chamado { $other }
ticket-merge-shares = as mensagens do outro chamado ficariam visíveis para { $names }; se a intenção é essa, adicione --share
    .portal = as mensagens do outro chamado ficariam visíveis para { $names }; se a intenção é essa, marque “Mesmo que ele tenha outras pessoas”

## Requests for exceptions

ticket-rule-or-limits = dispense a regra inteira ou informe limites, mas não as duas coisas
ticket-cannot-approve = o chamado { $id } não pode ser aprovado: { $text }
ticket-asks-access = é um pedido de acesso; responda com `turno user approve { $name }`
    .portal = é um pedido de acesso; responda na página de { $name } em “Pessoas”
ticket-is-closed = ele está fechado; reabra-o primeiro
ticket-time-asked-already = o chamado { $id } já pede mais tempo para este job; responda nele para mudar a quantidade
ticket-other-requester = o solicitante agora é { $name }; leia-o de novo
ticket-no-limit-request = não é um pedido de limite; `turno ticket set { $id } --kind limit` o transforma em um
    .portal = não é um pedido de limite; mude antes o “Tipo” para “Pedido de limite”
ticket-other-rule = o chamado pede limites de outra regra; informe --max, ou --whole-rule para dispensar esta
    .portal = o chamado pede limites de outra regra; escolha um limite e o “Novo valor”, ou “A regra inteira” para dispensar esta
ticket-needs-rule = informe --rule e --for, como --rule ID --for 14d; `turno user show` mostra as regras
    .portal = preencha “Regra” e “Até”
ticket-wrong-kind = só um chamado do tipo limit pede uma exceção
    .portal = só um chamado do tipo “Pedido de limite” pede uma exceção

## A ticket's history, where each line follows the name of whoever acted

ticket-event-closed = fechou o chamado
ticket-event-reopened = reabriu o chamado
ticket-event-merged = juntou o chamado { $id } ({ $subject }) a este
ticket-event-copied = colocou { $name } em cópia
ticket-event-removed = tirou { $name } do chamado
ticket-event-requester = definiu { $name } como solicitante
ticket-event-renamed = mudou o assunto para { $subject }
ticket-event-kind =
    mudou o tipo para { $kind ->
        [help] ajuda
        [error] erro
        [suggestion] sugestão
        [incident] incidente
        [access] acesso
        [limit] pedido de limite
        [appeal] recurso
        [case] caso de infração
        [node] nó
       *[other] { $kind }
    }
ticket-event-priority =
    mudou a prioridade para { $priority ->
        [low] baixa
        [high] alta
        [urgent] urgente
       *[other] { $priority }
    }
ticket-event-assigned =
    { $name ->
        [nobody] deixou o chamado sem atribuição
       *[other] atribuiu o chamado a { $name }
    }
ticket-event-not-mailed = não enviou isso por e-mail a ninguém, porque chegaram mensagens demais para este chamado

## Canned answers

ticket-canned-unknown = não existe a resposta pronta { $name }; `turno desk canned` mostra as respostas
    .portal = não existe a resposta pronta { $name }; elas estão em “Respostas prontas”
ticket-canned-name = dê um nome de até 64 letras, dígitos, -, _ e .
ticket-canned-empty = o texto está vazio
ticket-canned-too-many = há { $max } respostas prontas; remova algumas
ticket-canned-needs-job = a resposta { $name } fala de um job, e o chamado { $id } não tem nenhum

## Incoming mail

mail-aside-own = foi o próprio turno que o enviou
mail-aside-full = o chamado dele está cheio
mail-aside-automatic = é automático, e não responde a nenhum chamado
mail-aside-other-desk = foi enviado pela outra central de suporte, e não responde a nenhum chamado
mail-aside-too-much = chegaram e-mails demais em pouco tempo
mail-aside-unknown = nenhum e-mail { $id } foi posto de lado; `turno desk aside` mostra a lista
    .portal = nenhum e-mail { $id } foi posto de lado; a lista está em “E-mails recebidos e postos de lado”
mail-unreadable = o e-mail não pode ser lido no momento: { $text }
mail-reader-stopped = o processo que o lia foi interrompido
mail-no-headers = isto não é um e-mail: não tem cabeçalho From, To, Subject nem Message-ID
mail-end = o final do e-mail

## Mail that fails

mail-fails = os e-mails para { $address } falham, a última vez em { $date }: { $text }
mail-choose-failed = informe alguns ids de `turno mail failed`, ou --all
    .portal = escolha um e-mail em “E-mails com falha”, ou use “Repetir todos”
mail-none-failed = nenhum destes falhou e continua guardado; uma devolução não pode ser repetida, porque o e-mail já tinha saído
mail-url-gone = a url dele não está mais na configuração
mail-server-silent = o servidor não responde
mail-server-answered = ele respondeu { $answer }
mail-oauth-refused = ele recusa o login OAuth2
mail-oauth-no-token = { $server } não fornece um token OAuth2
mail-oauth-bad-answer = a resposta OAuth2 não tem access_token
mail-rt-not-json = a resposta não é JSON; `url` é a do Request Tracker?
mail-rt-no-id = falta um id na resposta
mail-rt-status = ele mantém o estado do seu chamado { $id }: { $answer }

## The audit log

audit-more-refusals = { $text } (depois de outras recusas sem entrada: { $skipped })
audit-bad-checkpoint = um ponto de controle é NÚMERO:HASH, como mostra `turno audit checkpoint`
    .portal = um ponto de controle é NÚMERO:HASH, como mostra “Resumo para a comissão”
audit-entry-missing = falta a entrada { $number }
audit-entries-missing = faltam as entradas { $first } a { $last }
audit-bad-hash = a entrada { $number } não corresponde ao seu hash: ela ou a anterior foi editada ou movida
audit-pruned = as entradas 1 a { $last } foram expurgadas, o que [retention] não permite; se permitia na época, defina lá `audit_pruned_through = { $same_last }`
audit-empty = o registro está vazio: todas as entradas foram removidas
audit-checkpoint-pruned = a entrada { $number } do ponto de controle foi expurgada, então ele não prova nada; use um mais recente
audit-tail-cut = o registro termina na entrada { $last }, antes da { $number } do ponto de controle: o final foi cortado
audit-rebuilt = a entrada { $number } não é a do ponto de controle: a cadeia foi refeita, ou o final foi cortado e reescrito

## The portal's own refusals: pages and signing in

web-no-page = não há nenhuma página neste endereço
web-long-address = o endereço é longo demais; encurte-o
web-page-failed = não é possível gerar a página; avise um administrador, que tem a causa no log
web-no-provider = este cluster não tem provedor de login; entre com um link
web-provider-refused = o provedor não iniciou sua sessão
web-provider-advice = tente de novo, ou use um link
web-provider-reason = o provedor não iniciou sua sessão{ $reason }; tente de novo, ou use um link
web-provider-failed = a entrada pelo provedor falhou; tente de novo, ou avise um administrador, que tem a causa no log
web-unknown-flow = este login não começou neste navegador, ou demorou demais; comece de novo
web-sign-in-ended = sua sessão terminou; entre de novo em outra aba e depois continue nesta, que guarda o que você digitou
web-earlier-sign-in = esta página era de uma sessão anterior, por isso nada foi feito; confira o formulário e envie-o de novo
web-foreign-form = este formulário é de uma sessão anterior ou de outro site, ou os cookies estão desativados; abra { $url } e recarregue a página

## The portal's own refusals: any form

web-form-not-taken = o formulário não foi aceito: { $text }
web-form-too-large = ele passa do limite de { $text_limit }; envie menos
web-other-files = você está enviando outros arquivos; espere até que cheguem
web-unknown-action = o formulário não diz o que fazer; recarregue a página
web-bad-number = { $value } não é um número inteiro que sirva aqui
web-needs-name = dê um nome
    .portal = preencha “Nome”
web-conflict = outra pessoa alterou o campo { $text_field } para { $value } desde que esta página foi mostrada; confira o seu valor e envie de novo
    .portal = outra pessoa alterou “{ web-field-name.words }” para { $value } desde que esta página foi mostrada; confira o seu valor e envie de novo
web-field-name =
    .words =
        { $text_field ->
            [accounts] Contas
            [assignee] Atribuído a
            [email] E-mail
            [end] Até
            [expires] Último dia
            [identities] Outras identidades
            [kind] Tipo
            [maintenance] Para manutenção
            [nodes] Nós
            [parent] Conta superior
            [priority] Prioridade
            [profile] Perfil
            [purpose] Finalidade
            [roles] Papéis
            [shares] Cotas
            [sponsor] Responsável
            [start] De
            [text] Mensagem
            [users] Usuários
           *[other] { $text_field }
        }
web-field-full-name = nome completo
    .portal = Nome completo
web-field-repeat = repeat { $unit }
    .portal =
        { $unit ->
            [days] Dias entre repetições
           *[other] repeat { $unit }
        }

## The portal's own refusals: jobs

web-option-name =
    .words =
        { $name ->
            [job-name] Nome
            [partition] Partição
            [time] Limite de tempo
            [ntasks] Ranks MPI
            [cpus-per-task] CPUs por tarefa
            [mem] Memória
            [gpus] GPUs
            [chdir] Pasta de trabalho
           *[other] { $name }
        }
web-option-twice = --{ $name } está no próprio campo e também nas outras opções; deixe só um
    .portal = --{ $name } está em “{ web-option-name.words }” e também em “Mais opções”; deixe só um
web-option-emptied = o campo de --{ $name } foi esvaziado, e um job executado de novo não tem valor padrão; preencha-o
    .portal = o campo “{ web-option-name.words }” foi esvaziado, e um job executado de novo não tem valor padrão; preencha-o
web-test-only = --test-only é para a linha de comando; retire-o
web-two-programs = há mais de uma coisa a executar; deixe um script, um módulo ou o código-fonte
web-no-program = não há nada a executar; digite um script ou código-fonte, ou escolha um arquivo
web-inputs-folder = os arquivos de entrada vão para uma pasta nova; deixe a pasta de trabalho vazia e não informe --chdir
    .portal = os arquivos de entrada vão para uma pasta nova; deixe “Pasta de trabalho” em branco e não informe --chdir
web-inputs-same-name = dois arquivos de entrada se chamam { $name }; renomeie um deles
web-folder-not-shared = nem todos os nós veem uma pasta nova; peça um só nó, ou indique uma pasta de trabalho que todos vejam
    .portal = nem todos os nós veem uma pasta nova; peça um só nó, ou indique em “Pasta de trabalho” uma que todos vejam
web-tasks-folder = estas tarefas são executadas na pasta do array; execute todas as tarefas, ou não adicione arquivos de entrada
    .portal = estas tarefas são executadas na pasta do array; escolha “Todas as tarefas”, ou não adicione arquivos de entrada
web-job-ended = o job { $id } já tinha terminado, por isso nada foi cancelado
web-task-not-started = a tarefa { $id } não começou

## The portal's own refusals: access, limits and tickets

web-approved-meanwhile = seu pedido foi aprovado nesse meio-tempo, por isso isto não foi enviado; abra um chamado
web-tick-rules = marque a caixa para aceitar as regras
web-amount = o valor: { $text }
    .portal = “Novo valor”: { $text }
web-whole-rule-amount = a regra inteira não leva valor; escolha um limite, ou apague o valor
    .portal = a regra inteira não leva valor; escolha um limite, ou deixe “Novo valor” em branco
web-amount-needs-limit = escolha o limite a que o valor se refere
web-needs-limit = escolha um limite e informe o valor, ou escolha a regra inteira
    .portal = escolha um limite e preencha “Novo valor”, ou escolha “A regra inteira”
web-several-limits = foram pedidos vários limites; escolha aquele a que o valor se refere
web-merge-number = informe o número do chamado que permanece
web-canned-exists = já existe a resposta pronta { $name }; altere-a, ou escolha outro nome

## The portal's own refusals: the staff's pages

web-account-exists = já existe a conta { $name }; altere-a, ou escolha outro nome
web-needs-csv = escolha um arquivo CSV
web-advice-import = importe-o em partes
web-tick-nodes = marque os nós a alterar
web-drained-meanwhile = { $name } pôs { $node } fora de serviço desde que esta página foi mostrada ({ $reason }); envie de novo se ainda quiser fazer isso
web-reservation-gone = a reserva { $name } terminou ou foi excluída desde que esta página foi mostrada
web-no-case = não existe o caso { $id }
web-chain-broken = a cadeia está rompida: { $text }
web-period-days = um período tem de 1 a { $max } dias
form-limit-not-higher = isso não passa do seu limite atual; peça uma quantidade maior
form-request-answered = este chamado foi fechado depois que a página foi mostrada; leia-o, e reabra-o para conceder mais
form-date-too-late = { $date } está longe demais; informe uma data anterior

## Announcements, groups and classes

announce-permission = só a equipe pode publicar avisos
announce-repeated = o aviso { $id } diz o mesmo; encerre-o primeiro para enviá-lo de novo
announce-too-many = há { $max } avisos, que é o limite; encerre alguns
announce-gone = o aviso { $id } já terminou ou nunca existiu
announce-too-long = um aviso tem no máximo { $size }; encurte-o
announce-empty = o aviso está vazio; escreva o que anunciar
announce-past = o aviso deve terminar no futuro
announce-unknown = não há usuário, conta nem perfil { $name }; confira o nome
group-unknown = o head não encontra o grupo Unix { $name }; confira o nome e o servidor de diretório
partition-unknown = não existe a partição { $name }; `sinfo` as mostra
reservation-bad-partition = a partição de uma reserva deve existir e precisa de all_nodes
reservation-empty-part = para reservar parte de um nó, indique as CPUs ou GPUs, e mais de 0
reservation-partial-maintenance = a manutenção ocupa nós inteiros; não indique CPUs nem GPUs
reservation-no-room = { $node } pode dar a uma reserva nesse período no máximo cpu={ $cpus },mem={ $memory },gres/gpu={ $gpus }; peça menos
class-permission = só o responsável por uma turma ou um administrador pode fazer isso, no portal, no head ou com um token
class-unknown = não existe a turma { $name }; `turno class list` as mostra
    .portal = não existe a turma { $name }
class-has-ended = a turma { $name } foi encerrada; dê a ela um novo último dia para reabri-la
class-exists = já existe uma turma ou uma conta { $name }; escolha outro nome
class-hidden = só o responsável, os membros e a equipe podem ver uma turma
class-incomplete = uma turma precisa de um nome e de um último dia
class-no-change = indique o novo título, último dia, responsável ou perfil da turma
class-not-invited = você não tem convite para a turma { $name }; fale com o responsável
class-no-member = { $user } não está na turma { $name }
class-admin-fields = só um administrador pode escolher o responsável ou o perfil de uma turma
class-bad-sponsor = { $name } não pode ser responsável por uma turma; indique um usuário ativo com o papel de responsável
class-no-profile = a política não dá perfil às turmas; peça a um administrador que defina class_profile
class-past = o último dia de uma turma deve estar no futuro
class-too-long = só um administrador pode fazer uma turma durar mais de dois anos
class-too-many = um responsável tem no máximo { $max } turmas por vez; encerre algumas
class-too-large = uma turma tem no máximo { $max } membros; divida-a
class-as-parent = { $name } é uma turma; escolha outra conta superior
class-declined = um pedido de { $name } foi recusado; fale com um administrador ou tire essa pessoa da lista
class-other-address = { $name } já é usuário e mantém o próprio endereço; confira se é a mesma pessoa
class-system-account = { $name } é uma conta do sistema; dê outro nome a essa pessoa
class-other-columns = a linha de { $name } define o que a turma decide; mantenha só as colunas user, full name, email, language e purpose
import-no-command = o turno não cria contas Unix aqui; um administrador deve criá-las, ou definir `create_account` e repetir isto
import-no-accounts = estas pessoas não têm conta Unix e ainda não podem trabalhar: { $names }
class-output-shared = um job de fora da turma também escreveu em { $path }, então só o dono pode lê-lo
