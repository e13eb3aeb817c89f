
## The committee's report

report-title = Informe para el comité
report-period = { $cluster }, del { $first } al { $last }
report-made = Generado el { $date }. Las horas están en la zona { $zone }.
report-print-hint = Para imprimirlo o guardarlo como PDF, use la opción Imprimir del navegador.
report-percent = { $amount } %
report-of-capacity = { $share } de la capacidad
report-user-count = { $count ->
    [one] de { $count } usuario
   *[other] de { $count } usuarios
}
report-longest-is = máxima: { $time }
report-answered-in = respuesta mediana: { $time }
report-share = Proporción

## Use and capacity

report-use = Uso y capacidad
report-use-hint = Un trabajo tiene asignadas sus CPU y GPU mientras se ejecuta, las ocupe o no. La capacidad es lo que tuvieron todos los nodos hasta ahora, incluidos los que estaban fuera de servicio. La utilización es el cociente entre las horas asignadas y la capacidad.
report-estimated = La capacidad anterior al { $date } no se registró, y se supone igual a la de la semana siguiente.
report-capacity = Capacidad
report-held = Asignadas a trabajos
report-utilisation = Utilización
report-out-of-service = Fuera de servicio

## Idle GPUs

report-idle-gpus = Horas de GPU inactivas
report-idle-gpus-hint = La carga de las GPU de un trabajo se mide mientras se ejecuta. Una GPU asignada durante diez horas con una carga media del 30 % está tres horas ocupada y siete inactiva.
report-gpu-busy = Asignadas y ocupadas
report-gpu-idle = Asignadas pero inactivas
report-gpu-unmeasured = Asignadas, sin medición de carga
report-gpu-free = Sin asignar
report-gpu-idle-short = GPU inactivas

## Waits

report-waits = Esperas
report-waits-hint = Se cuentan los trabajos que empezaron por primera vez en el periodo. La espera va desde el envío hasta ese inicio. Empieza más tarde si el trabajo estuvo retenido, o esperó a otro trabajo o a una hora de inicio elegida por su dueño.
report-wait = Espera
report-wait-ranges = Trabajos por tiempo de espera
report-mean-wait = Espera media
report-longest = Máximo
report-overall = { $time } en conjunto
report-up-to = Hasta { $time }
report-over = Más de { $time }

## Who used the cluster

report-by-group = Uso por grupo (cuenta)
report-by-sponsor = Uso por responsable actual
report-by-partition = Uso por partición
report-no-account = Sin cuenta
report-no-sponsor = Sin responsable
report-no-partition = No registrada
report-others = Todos los demás

## Tickets, publications and decisions

report-tickets = Tickets y tiempos de respuesta
report-tickets-hint = Se cuentan los tickets abiertos en el periodo. El tiempo de respuesta corre hasta la primera respuesta del equipo, incluidas las noches y los fines de semana. Solo se mide en los tickets que escribieron los usuarios.
report-opened = Abiertos
report-closed = Cerrados
report-answered = Respondidos
report-unanswered = Aún sin respuesta
report-median-answer = Tiempo mediano de respuesta
report-publications-hint = Los usuarios declaran sus propias publicaciones. Estas son de los años que abarca el periodo, o no tienen año y se declararon en el periodo.
report-reported-by = Declarada por
report-publications-left-out = Otras publicaciones que no se muestran: { $count }. Elija un periodo más corto.
report-decisions = Decisiones
report-decisions-hint = Proceden del registro de auditoría. Las decisiones de acceso se cuentan. Los cambios de normas, las sanciones, las excepciones y los casos cerrados también se detallan.
report-log-pruned = Las entradas anteriores al { $date } se han eliminado, y faltan aquí.
report-go-verify = Comprobar el registro
report-go-summary = Ver el efecto de cada norma

## Export

report-export = Horas para una hoja de cálculo
report-rows = Una fila por
report-month = Mes
report-day = Día
report-numbers = Su hoja de cálculo usa
report-decimal-point = punto decimal (1.5)
report-decimal-comma = coma decimal (1,5)
report-download = Descargar
