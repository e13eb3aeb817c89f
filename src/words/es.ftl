decimal-mark = ,

## Por qué terminó un trabajo

because = : { $cause }
signal-named = la señal { $number } ({ $name })
signal-numbered = la señal { $number }
signal-memory = { $signal }, lo que significa que accedió a memoria que no es suya
signal-abort = { $signal }, que un programa emite al detectar un fallo interno
signal-instruction = { $signal }, lo que suele significar que se compiló para otro tipo de CPU
signal-arithmetic = { $signal }, lo que suele indicar una división por cero
signal-kill = { $signal }, que personas y programas envían para terminar un proceso de inmediato
why-killed = Lo terminó { $signal }.
why-warned = Lo terminó el aviso que pidió con --signal, porque nada en él captura esa señal.
next-catch = Capture la señal (en un script, con trap) o quite --signal.
why-not-runnable = Salió con el código 126, que el shell da para un archivo que no puede ejecutar.
why-not-found = Salió con el código 127, que el shell da para un comando que no encuentra.
why-program-killed = Salió con el código { $code }, que el shell da cuando a un programa lo termina { $signal }.
why-gave-up = Su programa terminó con el código de salida { $code }; el clúster no lo detuvo.
why-trapped = Su módulo WASI falló{ $because }
why-not-started = No se pudo iniciar su programa{ $because }
next-mend = Corríjalo y envíelo de nuevo, con los mismos recursos.
why-struck = Se detuvo según las normas del laboratorio: { $cause }
why-cancelled-by = { $by } lo canceló.
why-abandoned = Se canceló al desaparecer su srun o salloc.
why-cancelled = Se canceló{ $because }
next-appeal = Si es un error, avise al equipo: turno ticket open --kind appeal --job { $id }
next-if-wanted = Envíelo de nuevo si todavía lo necesita.
why-node-failed = Su nodo falló{ $because } No es culpa del trabajo.
next-as-it-is = Envíelo de nuevo tal cual, y avise a un administrador si se repite.
next-allow-requeue = Envíelo de nuevo; sin --no-requeue, un trabajo así se repite solo.
why-preempted = Fue desalojado{ $because }
next-not-preemptible = Envíelo con sbatch --requeue para que se repita, o a una partición sin desalojo.
why-before = Antes de eso: { $cause }.
next-terminal = Sus últimos mensajes fueron a la terminal de srun; busque allí el fallo.
next-output = Busque el fallo al final de su salida: { $command }
why-reservation = Se detuvo al terminar su reserva { $name }.
next-reservation = Envíelo antes dentro de la reserva, o sin --reservation.
why-time-limit = Se detuvo al llegar a su límite de tiempo de { $limit }.
why-hung = Puede haberse bloqueado, porque antes ocurrió esto: { $cause }.
next-more-time = Pida más tiempo, por ejemplo --time={ $time }.
why-partition-time = Es el máximo que permite la partición { $partition }.
next-partition = Use --partition={ $partition } --time={ $time }.
next-checkpoint = Haga que guarde su estado al recibir un aviso (--signal=B:USR1@300) y continúe en otro trabajo.
why-memory-cause = Se quedó sin memoria: { $cause }.
why-memory = Se detuvo porque necesitaba más que sus { $memory } de memoria.
why-went-on = Su script continuó y salió con 0, así que los resultados pueden estar incompletos.
next-more-memory = Pida más, por ejemplo --mem={ $memory }.
next-no-more-memory = Ningún nodo de su partición tiene más; reduzca el problema o busque nodos mayores con `sinfo -Nl`.
count-cpus = { $count } CPU
why-use = Mantuvo ocupadas { $busy } de { $cpus } y usó { $peak } de los { $memory } de memoria.
why-guest-use = Mantuvo ocupadas { $busy } de { $cpus }, y su módulo usó { $peak } de los { $memory } de memoria.
next-nothing = Todo salió bien.
next-less = Todo salió bien. Un trabajo así empezaría antes con { $options }.
why-gpu-fault = Una de sus GPU quedó fuera de servicio mientras la usaba ({ $fault }).
next-gpu-fault = Revise los resultados; si faltan o son erróneos, envíelo de nuevo tal cual.
next-gpu-idle = Sus GPU estuvieron casi siempre inactivas: compruebe que el programa las usa y recibe los datos a tiempo, o pida menos.

## Correo sobre trabajos

job-began = El trabajo { $id } ({ $name }) ha empezado
job-ended = El trabajo { $id } ({ $name }) terminó: { $state }
job-requeued = El trabajo { $id } ({ $name }) volvió a la cola
job-time-used = El trabajo { $id } ({ $name }) ha usado el { $percent } % de su límite de tiempo
job-disappointed = El trabajo { $id } ({ $name }) no podrá empezar
array-began = El array de trabajos { $id } ({ $name }) ha empezado
array-ended = El array de trabajos { $id } ({ $name }) terminó: { $state }
about-requeue = Su ejecución terminó como { $state }{ $because } Empezará de nuevo desde el principio, sin que tenga que hacer nada.
about-time-used = Se detendrá el { $end }. Si necesita más, haga que guarde su estado o pida ya más tiempo al equipo.
about-dependency = Su dependencia ({ $dependency }) ya no puede cumplirse.
next-dependency = Cancélelo con `scancel { $id }`, o déjelo ejecutarse con `scontrol update JobId={ $id } Dependency=`.
next-failed-tasks = Para repetir solo las tareas que no se completaron, envíelo con --array={ $tasks }
next-list-tasks = Para ver las tareas: sacct --jobs={ $id }
heading-failed-task = La primera tarea que no se completó
heading-some-task = Una de sus tareas
heading-next = Qué hacer ahora
heading-output = El final de su salida
heading-errors = El final de sus errores
fact-job = Trabajo
fact-name = Nombre
fact-state = Estado
fact-tasks = Tareas
fact-exit-code = Código de salida
fact-signal = Señal
fact-submitted = Enviado
fact-started = Inicio
fact-ended = Fin
fact-run-time = Duración
fact-time-limit = Límite de tiempo
fact-restarts = Reinicios
fact-partition = Partición
fact-nodes = Nodos
fact-cpu = Eficiencia de CPU
fact-memory = Eficiencia de memoria
fact-gpu = Eficiencia de GPU
fact-gpu-memory = Memoria de GPU
fact-output = Salida
fact-errors = Errores
count-gpus = { $count } GPU
share-of = { $percent } % de { $whole }
share-at-peak = { $percent } % ({ $peak } de { $whole })
help-by-reply = ¿Necesita ayuda? Responda a este correo y el equipo recibirá un ticket con este trabajo adjunto.
help-by-command = ¿Necesita ayuda? Ejecute: turno ticket open --job { $id }
digest-subject = { $count } novedades de sus trabajos: { $summary }
digest = Pasaron muchas cosas con sus trabajos en poco tiempo, así que va todo en un solo correo.
digest-began =
    { $count ->
        [one] { $count } inicio
       *[other] { $count } inicios
    }
digest-requeued = { $count } de vuelta en la cola
digest-warned =
    { $count ->
        [one] { $count } aviso
       *[other] { $count } avisos
    }
digest-more = Y { $count } más, que puede ver con `sacct`.
digest-help = `turno why ID` explica cualquiera de ellos, y `turno logs ID` muestra su salida.

## Correo sobre tickets

ticket-received = Recibimos su solicitud, con el número de ticket { $ticket }. El equipo responderá lo antes posible.
ticket-opened = { $author } abrió el ticket { $ticket }:
ticket-written = { $author } escribió en el ticket { $ticket }:
ticket-noted = { $author } escribió una nota interna en el ticket { $ticket }. La respuesta a este correo también será interna.
ticket-closed = El ticket { $ticket } está cerrado. Si el asunto no está resuelto, una respuesta lo reabre.
ticket-reopened = { $author } reabrió el ticket { $ticket }.
ticket-assigned = { $author } le asignó el ticket { $ticket }.
ticket-unproven = Esto llegó por correo, y solo la línea From dice quién lo escribió.
ticket-attached = Adjuntos: { $names }
ticket-left-out = Omitidos por tamaño o cantidad (como máximo { $size } cada uno): { $names }
ticket-outsider = { $author } no está en el ticket, así que esto solo llegó al equipo. Si es alguien del equipo, envíelo de nuevo desde su dirección registrada.
ticket-kept-as-note = Un correo a su nombre quedó como nota interna en el ticket { $ticket }, porque no respondía a ningún correo suyo. Para llegar al solicitante, responda a este.
ticket-by-reply-alone = Para contestar, responda a este correo.
ticket-by-reply = Para contestar, responda a este correo. En el clúster: turno ticket show { $ticket }
ticket-by-command = Para leerlo todo y contestar: turno ticket show { $ticket }, turno ticket reply { $ticket }

## Las normas del laboratorio y su gente

sign-in-subject = Su enlace para iniciar sesión
sign-in = Este enlace inicia su sesión en el portal. Funciona una sola vez, y durante { $minutes } minutos. No se lo pase a nadie.
sign-in-unasked = Si no lo ha pedido, no tiene que hacer nada.
note-stopped-subject = Se detuvo el trabajo { $job }
note-stopped =
    Se detuvo el trabajo { $job }: { $breach }

    Para recurrir: turno ticket open --kind appeal --job { $job }
note-idle-subject = El trabajo { $job } retiene una GPU inactiva
note-idle = Una GPU del trabajo { $job } lleva { $idle } inactiva. { $message } (norma { $rule })
note-idle-last-subject = El trabajo { $job } retiene una GPU inactiva
note-idle-last = Una GPU del trabajo { $job } lleva { $idle } inactiva, y el trabajo se cancelará si sigue así { $time } más. { $message } (norma { $rule })
note-disk-subject = Usa demasiado espacio en disco
note-disk =
    Supera un límite de disco: { $breach }

    Si sigue así dentro de { $time }, sus trabajos esperarán hasta que libere espacio.
note-exception-subject = Tiene una excepción a la norma { $rule }
note-exception =
    { $message }

    Para usted, hasta el { $until }, { $limits }: { $reason }
note-lifted-subject = Tiene una excepción a la norma { $rule }
note-lifted =
    { $message }

    Para usted, hasta el { $until }, no se aplica: { $reason }
note-warning-subject = Una advertencia sobre su uso del clúster
note-warning =
    Tiene una advertencia: { $grounds }

    Para recurrir: turno ticket open --kind appeal
note-suspension-subject = Su acceso está suspendido
note-suspension =
    Su acceso está suspendido: { $grounds }

    Para recurrir: turno ticket open --kind appeal
note-suspension-until-subject = Su acceso está suspendido
note-suspension-until =
    Su acceso está suspendido hasta el { $until }: { $grounds }

    Para recurrir: turno ticket open --kind appeal
note-revocation-subject = Su acceso está revocado
note-revocation =
    Su acceso está revocado: { $grounds }

    Para recurrir: turno ticket open --kind appeal
note-reinstatement-subject = Su acceso está restablecido
note-reinstatement = Su acceso está restablecido: { $grounds }
note-sponsor-subject = { $name } le indica como responsable
note-sponsor =
    { $name } pide usar el clúster, para: { $purpose }
    Perfil: { $profile }

    Responda con `turno user confirm { $name }` o `decline`.
note-approved-subject = Su acceso está aprobado
note-approved = Su cuenta es { $name }. Empiece con `turno rules accept`.
note-declined-subject = Su solicitud de acceso fue rechazada
note-declined = El motivo: { $reason }

## Tickets que abre turno

matter-access-subject = { $name } pide acceso
matter-access =
    { $name } pide usar el clúster, para: { $purpose }
    Perfil: { $profile }
    Responsable: { $sponsor }
matter-approval =
    { $name } espera la aprobación, para usar el clúster para: { $purpose }

    Un administrador responde con `turno user approve { $name }` o `decline`.
matter-approved = { $by } lo aprobó.
matter-declined = { $by } lo rechazó: { $reason }
matter-case-subject = Caso { $case }: { $user } y la norma { $rule }
matter-case =
    { $what }.
    { $message }

    Se resuelve con `turno case close { $case }` o `turno case exempt { $case }`.
matter-case-closed = { $by } cerró el caso: { $reason }
matter-drain-subject = { $nodes } fuera de servicio: { $reason }
matter-drain =
    { $by } retiró del servicio { $nodes }: { $reason }

    Cuando esté resuelto: scontrol update NodeName={ $nodes } State=RESUME
matter-ailment-subject = { $nodes } fuera de servicio: { $reason }
matter-ailment =
    No empieza ningún trabajo en { $nodes } mientras dure esto: { $reason }

    `turno doctor` allí da más detalles.
matter-gpu-subject = GPU { $gpu } de { $nodes } fuera de servicio: { $reason }
matter-gpu =
    La GPU { $gpu } de { $nodes } no se asigna a ningún trabajo: { $reason }

    Cuando esté resuelto: scontrol update NodeName={ $nodes } State=RESUME
matter-over = Ya no ocurre en { $nodes }.
matter-granted = { $by } concedió una excepción a la norma { $rule }, hasta el { $until }: { $limits }
matter-lifted = { $by } levantó por completo la norma { $rule }, hasta el { $until }.
