
## The committee's report

report-title = Relatório para a comissão
report-period = { $cluster }, de { $first } a { $last }
report-made = Gerado em { $date }. Os horários estão no fuso { $zone }.
report-print-hint = Para imprimi-lo ou salvá-lo em PDF, use a opção Imprimir do navegador.
report-percent = { $amount }%
report-of-capacity = { $share } da capacidade
report-user-count = { $count ->
    [one] de { $count } usuário
   *[other] de { $count } usuários
}
report-longest-is = máxima: { $time }
report-answered-in = resposta mediana: { $time }
report-share = Proporção

## Use and capacity

report-use = Uso e capacidade
report-use-hint = As CPUs e GPUs de um job ficam alocadas enquanto ele executa, estejam ocupadas ou não. A capacidade é o que todos os nós tiveram até agora, incluindo os que estavam fora de serviço. A utilização é a razão entre as horas alocadas e a capacidade.
report-estimated = A capacidade anterior a { $date } não foi registrada, e é considerada igual à da semana seguinte.
report-capacity = Capacidade
report-held = Alocadas a jobs
report-utilisation = Utilização
report-out-of-service = Fora de serviço

## Idle GPUs

report-idle-gpus = Horas de GPU ociosas
report-idle-gpus-hint = A carga das GPUs de um job é medida enquanto ele executa. Uma GPU alocada por dez horas com carga média de 30% fica três horas ocupada e sete ociosa.
report-gpu-busy = Alocadas e ocupadas
report-gpu-idle = Alocadas, mas ociosas
report-gpu-unmeasured = Alocadas, sem medição de carga
report-gpu-free = Não alocadas
report-gpu-idle-short = GPUs ociosas

## Waits

report-waits = Esperas
report-waits-hint = Contam os jobs que começaram pela primeira vez no período. A espera vai do envio até esse início. Ela começa mais tarde se o job ficou retido, ou esperou outro job ou um horário escolhido pelo dono.
report-wait = Espera
report-wait-ranges = Jobs por tempo de espera
report-mean-wait = Espera média
report-longest = Máximo
report-overall = { $time } no conjunto
report-up-to = Até { $time }
report-over = Mais de { $time }

## Who used the cluster

report-by-group = Uso por grupo (conta)
report-by-sponsor = Uso por responsável atual
report-by-partition = Uso por partição
report-no-account = Sem conta
report-no-sponsor = Sem responsável
report-no-partition = Não registrada
report-others = Todos os demais

## Tickets, publications and decisions

report-tickets = Chamados e tempos de resposta
report-tickets-hint = Contam os chamados abertos no período. O tempo de resposta corre até a primeira resposta da equipe, incluindo noites e fins de semana. Ele só é medido nos chamados escritos por usuários.
report-opened = Abertos
report-closed = Fechados
report-answered = Respondidos
report-unanswered = Ainda sem resposta
report-median-answer = Tempo mediano de resposta
report-publications-hint = Os usuários informam suas próprias publicações. Estas são dos anos que o período abrange, ou não têm ano e foram informadas no período.
report-reported-by = Informada por
report-publications-left-out = Outras publicações que não estão listadas: { $count }. Escolha um período mais curto.
report-decisions = Decisões
report-decisions-hint = Elas vêm do registro de auditoria. As decisões de acesso são contadas. As mudanças de regras, as sanções, as exceções e os casos encerrados também são listados.
report-log-pruned = As entradas anteriores a { $date } foram removidas, e faltam aqui.
report-go-verify = Verificar o registro
report-go-summary = Ver o efeito de cada regra

## Export

report-export = Horas para uma planilha
report-rows = Uma linha por
report-month = Mês
report-day = Dia
report-numbers = Sua planilha usa
report-decimal-point = ponto decimal (1.5)
report-decimal-comma = vírgula decimal (1,5)
report-download = Baixar
