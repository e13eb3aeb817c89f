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
    .portal = Lo terminó la señal de aviso que pidió, porque nada en él captura esa señal.
next-catch = Capture la señal (en un script, con trap) o quite --signal.
    .portal = Capture la señal en el script con trap, o quite la opción --signal del script o de «Más opciones».
why-not-runnable = Salió con el código 126, que el shell da para un archivo que no puede ejecutar.
why-not-found = Salió con el código 127, que el shell da para un comando que no encuentra.
why-program-killed = Salió con el código { $code }, que el shell da cuando a un programa lo termina { $signal }.
why-gave-up = Su programa terminó con el código de salida { $code }; el clúster no lo detuvo.
why-build-failed = La compilación falló, así que el programa no se ejecutó.
why-source-failed = Su programa terminó con el código 1, o fue detenido por un error como un puntero nulo. El final de su salida indica cuál fue el caso.
why-app-not-listening = Aún no escucha en `{ $place }`. Si su registro muestra que ha arrancado, escucha en otro sitio; avisa al personal.
why-setuid = Su salida nombra un programa que necesita derechos setuid, como sudo, podman sin root o sshfs. Los trabajos no los reciben aquí, salvo que un administrador active allow_setuid en [worker].
why-trapped = Su módulo WASI falló{ $because }
why-not-started = No se pudo iniciar su programa{ $because }
why-deadline = No pudo empezar a tiempo para terminar dentro de su plazo.
why-filled-disk = Su nodo lo detuvo{ $because }
next-scratch = Escriba menos, o reserve el espacio en $TMPDIR con --tmp=TAMAÑO.
    .portal = Escriba menos, o reserve el espacio en $TMPDIR añadiendo --tmp=TAMAÑO en «Más opciones».
why-output-disk = El disco con su archivo de salida se llenó durante la ejecución, así que puede faltar parte de la salida.
why-output-quota = La cuota de disco de su dueño se llenó durante la ejecución, así que puede faltar parte de la salida.
next-free-space = Libere espacio y revise sus resultados. Si están incompletos, envíelo de nuevo.
next-mend = Corríjalo y envíelo de nuevo, con los mismos recursos.
next-deadline = Envíelo de nuevo con un --deadline posterior.
    .portal = Envíelo de nuevo con un plazo posterior.
why-struck = Se detuvo según las normas del laboratorio: { $cause }
why-cancelled-by = { $by } lo canceló.
why-abandoned = Se canceló al desaparecer su srun o salloc.
    .portal = Se canceló al desaparecer el comando de terminal que lo inició.
why-cancelled = Se canceló{ $because }
next-appeal = Si es un error, avise al equipo: turno ticket open --kind appeal --job { $id }
    .portal = Si es un error, presente una apelación al equipo.
next-if-wanted = Envíelo de nuevo si todavía lo necesita.
next-check-output = Puede haber terminado sin que su nodo lo dijera. Mire primero su salida: turno logs { $id }
    .portal = Puede haber terminado sin que su nodo lo dijera. Mire primero su salida.
why-node-failed = Su nodo falló{ $because } No es culpa del trabajo.
next-as-it-is = Envíelo de nuevo tal cual, y avise a un administrador si se repite.
next-allow-requeue = Envíelo de nuevo; sin --no-requeue, un trabajo así se repite solo.
    .portal = Envíelo de nuevo. No se repitió solo, porque no tiene permitido volver a la cola.
why-preempted = Fue desalojado{ $because }
next-not-preemptible = Envíelo con sbatch --requeue para que se repita, o a una partición sin desalojo.
    .portal = Envíelo de nuevo y permita que vuelva a la cola si es desalojado, o elija una partición sin desalojo.
why-before = Antes de eso: { $cause }.
next-terminal = Sus últimos mensajes fueron a la terminal de srun; busque allí el fallo.
    .portal = Sus últimos mensajes fueron a la terminal desde la que se inició. Busque allí el fallo.
next-output = Busque el fallo al final de su salida: { $command }
    .portal = Busque el fallo al final de su salida. Después corríjalo y envíe el trabajo de nuevo.
next-fix-source = Lea los mensajes del compilador, empezando por el primer error: { $command }
    .portal = Lea abajo los mensajes del compilador, empezando por el primer error. Después edite el código y envíelo de nuevo.
next-slurm-output = Se ejecutó en Slurm, que no registró el nombre de su archivo de salida. Busque en { $directory }.
why-reservation = Se detuvo al terminar su reserva { $name }.
next-reservation = Envíelo antes dentro de la reserva, o sin --reservation.
    .portal = Envíelo antes dentro de la reserva, o sin la reserva.
why-time-limit = Se detuvo al llegar a su límite de tiempo de { $limit }.
why-hung = Puede haberse bloqueado, porque antes ocurrió esto: { $cause }.
next-more-time = Pida más tiempo, por ejemplo --time={ $time }.
    .portal = Pida más tiempo, por ejemplo { $time }.
why-partition-time = Es el máximo que permite la partición { $partition }.
next-partition = Use --partition={ $partition } --time={ $time }.
    .portal = Envíelo a la partición { $partition }, con un límite de tiempo de { $time }.
next-checkpoint = Haga que guarde su estado al recibir un aviso (--signal=B:USR1@300) y continúe en otro trabajo.
    .portal = Haga que guarde su estado al recibir un aviso y continúe en otro trabajo. Para recibir el aviso, añada --signal=B:USR1@300 en «Más opciones».
why-memory-cause = Se quedó sin memoria: { $cause }.
why-memory = Se detuvo porque necesitaba más que sus { $memory } de memoria.
why-went-on = Su script continuó y salió con 0, así que los resultados pueden estar incompletos.
next-more-memory = Pida más, por ejemplo --mem={ $memory }.
    .portal = Pida más memoria, por ejemplo { $memory }.
next-no-more-memory = Ningún nodo de su partición tiene más; reduzca el problema o busque nodos mayores con `sinfo -Nl`.
    .portal = Ningún nodo de su partición tiene más memoria. Reduzca el problema o busque nodos mayores en otra partición.
count-cpus = { $count } CPU
why-use = Mantuvo ocupadas { $busy } de { $cpus } y usó { $peak } de los { $memory } de memoria.
why-guest-use = Mantuvo ocupadas { $busy } de { $cpus }, y su módulo usó { $peak } de los { $memory } de memoria.
next-nothing = Todo salió bien.
next-failed-step = El script terminó bien, pero uno de sus pasos no. Para ver cuál: sacct -j { $id }
    .portal = El script terminó bien, pero uno de sus pasos no. Mire sus pasos para ver cuál.
next-less = Todo salió bien. Un trabajo así empezaría antes con { $options }.
    .portal = Todo salió bien. Un trabajo así empezaría antes si pidiera solo lo que necesita.
why-gpu-fault = Una de sus GPU quedó fuera de servicio mientras la usaba ({ $fault }).
next-gpu-fault = Revise los resultados; si faltan o son erróneos, envíelo de nuevo tal cual.
next-gpu-idle = Sus GPU estuvieron casi siempre inactivas: compruebe que el programa las usa y recibe los datos a tiempo, o pida menos.

## Por qué espera un trabajo, y cómo se ejecuta

list-and = { $first } y { $last }
list-or = { $first } o { $last }
span-instant = menos de un segundo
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
        [one] { $count } día
       *[other] { $count } días
    }
count-nodes =
    { $count ->
        [one] { $count } nodo
       *[other] { $count } nodos
    }
count-tasks =
    { $count ->
        [one] { $count } tarea
       *[other] { $count } tareas
    }
count-jobs =
    { $count ->
        [one] { $count } trabajo
       *[other] { $count } trabajos
    }
count-times =
    { $count ->
        [one] { $count } vez
       *[other] { $count } veces
    }
moment-ahead = { $date } (dentro de { $span })
state-in-words =
    { $state ->
        [PENDING] en cola
        [RUNNING] en ejecución
        [COMPLETING] terminando
        [COMPLETED] completado
        [FAILED] fallido
        [CANCELLED] cancelado
        [TIMEOUT] tiempo agotado
        [OUT_OF_MEMORY] sin memoria
        [NODE_FAIL] fallo del nodo
        [PREEMPTED] desalojado
        [REQUEUED] volvió a la cola
        [SUSPENDED] suspendido
        [DEADLINE] fuera de plazo
       *[other] { $state }
    }
tasks-in-state = { $count } { $state }
    .portal = { $state } ({ $count })
why-tasks = Las tareas del array { $id } están así: { $states }.
    .portal = Estas son las tareas del array { $id }, por estado: { $states }.
next-rerun-failed = Para repetir solo las tareas que fallaron, envíe el mismo script con: sbatch { $option }
    .portal = Una vez terminado todo el array, puede repetir solo las tareas que fallaron.
next-rerun-cancelled = Para ejecutar las tareas canceladas, envíe el mismo script con: sbatch { $option }
    .portal = Una vez terminado todo el array, puede ejecutar las tareas canceladas.
next-list-failed = Fallaron demasiadas tareas para nombrarlas aquí. Vea el estado de cada una: sacct -X -j { $id }
    .portal = Fallaron muchas tareas. Una vez terminado todo el array, puede repetir solo esas.
why-ended = El trabajo { $id } terminó como { $state } el { $ended }, tras { $ran } en { $nodes }.
    .portal = El trabajo { $id } terminó el { $ended }, tras { $ran } en { $nodes } (estado: { $state }).
why-ended-early = El trabajo { $id } terminó como { $state } el { $ended }, antes de empezar.
    .portal = El trabajo { $id } terminó el { $ended }, antes de empezar (estado: { $state }).
why-rerun-preempted = Ha vuelto a la cola { $times }; su última ejecución anterior fue desalojada tras { $ran }.
why-rerun-node = Ha vuelto a la cola { $times }; su última ejecución anterior perdió su nodo tras { $ran }.
why-rerun-requeued = Ha vuelto a la cola { $times }; su última ejecución anterior fue devuelta tras { $ran }.
gpus-own =
    { $count ->
        [one] su GPU
       *[other] sus { $count } GPU
    }
gpus-memory =
    { $count ->
        [one] , y usó hasta { $peak } de sus { $whole } de memoria
       *[other] , y usó hasta { $peak } de los { $whole } de memoria de una
    }
why-gpus-so-far = Hasta ahora ha ocupado { $gpus } al { $percent } %{ $memory }.
why-gpus-kept = Ocupó { $gpus } al { $percent } %{ $memory }.
why-gpu-idle = Una lleva { $span } inactiva.
gpu-part = { $shards }/{ $all } de una GPU
gpu-part-own = su { $shards }/{ $all } de una GPU
why-gpu-memory = Se detuvo porque usó { $used } de memoria de GPU, y su parte de la GPU compartida tiene { $limit }.
next-more-gpu-memory = Pida más, por ejemplo --gpu-memory={ $memory }.
    .portal = Pida más memoria de GPU, por ejemplo { $memory }.
asks-gpu-memory = { $memory } de memoria de GPU
supply-shards =
    { $count ->
        [0] ningún fragmento de GPU
        [one] como máximo 1 fragmento de una GPU
       *[other] como máximo { $count } fragmentos de una GPU
    }
supply-shards-memory =
    { $count ->
        [one] como máximo 1 fragmento de una GPU ({ $memory })
       *[other] como máximo { $count } fragmentos de una GPU ({ $memory })
    }
why-running = El trabajo { $id } lleva { $ran } ejecutándose en { $nodes }.
why-pull-resolving = { $node } está descargando su imagen de contenedor y lee el manifiesto de la imagen.
why-pull-downloading = { $node } está descargando su imagen de contenedor y lleva { $done } de { $total }.
why-pull-unpacking = { $node } ha descargado su imagen de contenedor y la está descomprimiendo.
why-pull-is-free = Eso no cuenta para su límite de tiempo.
why-use-so-far = Hasta ahora ha mantenido ocupadas { $busy } de { $cpus } y ha usado hasta { $peak } de los { $memory } de memoria.
why-being-cancelled = { $by } lo ha cancelado, y sus procesos se están deteniendo.
why-being-requeued = Se está deteniendo ({ $cause }). Después volverá a la cola.
why-being-evicted = Se está deteniendo ({ $cause }). Después terminará, ya que no puede volver a la cola.
why-completing = Su script ha terminado, y sus pasos se están deteniendo.
why-suspended = Un administrador lo ha suspendido. Su límite de tiempo no corre hasta que se reanude.
why-runs-out = Su límite de { $limit } se agota el { $when }.
why-endless = No tiene límite de tiempo.
why-started = El trabajo { $id } empezó en { $nodes } hace { $ran }.
why-node-away = El worker de { $nodes } no está conectado, así que turno no ve si el trabajo sigue en marcha.
why-node-silent = { $nodes } está caído: no responde desde hace más de { $span }. El trabajo puede seguir en marcha allí, o puede haber terminado.
why-kept = El trabajo se conserva. Cuando el nodo vuelva, turno recoge su resultado o lo deja continuar.
why-cancel-waits = { $by } lo canceló. Termina cuando el nodo vuelva, o cuando el nodo lleve { $span } sin responder.
why-requeue-waits = Se está deteniendo ({ $cause }). Vuelve a la cola cuando el nodo vuelva, o cuando el nodo lleve { $span } sin responder.
why-stop-waits = Debe detenerse ({ $cause }), y eso espera al nodo.
why-fenced = Este clúster abandona los trabajos de un nodo que lleva { $span } sin responder, y reencola los que lo permiten.
next-await-node = Lo más seguro es esperar al nodo.
next-force-requeue = Para ejecutarlo de nuevo en otro nodo, con el riesgo de que dos copias escriban los mismos archivos: scontrol requeue { $id }
    .portal = Puede ejecutarlo de nuevo en otro nodo, con el riesgo de que dos copias escriban los mismos archivos.
next-force-cancel = Para abandonarlo: scancel { $id }
    .portal = Para abandonarlo, cancélelo.
why-supervisor = Su proceso supervisor en { $node } no responde, así que su final o su límite de tiempo puede notarse tarde. El equipo está avisado.
next-follow = Siga su salida: turno logs -f { $id }
    .portal = Siga su salida mientras se ejecuta.
wait-pending = El trabajo { $id } está en cola ({ $reason }). Se envió hace { $waited }.
    .portal = El trabajo { $id } está en cola. Se envió hace { $waited }.
wait-held = Está retenido, y no empezará hasta que se libere.
next-release = Libérelo: scontrol release { $id }
    .portal = Libérelo para que pueda empezar.
wait-admin = Lo retiene un administrador, y no empezará hasta que un administrador lo libere.
next-ask-release = Pregunte el motivo a un administrador, y pídale que ejecute: scontrol release { $id }
    .portal = Pregunte al equipo por qué está retenido, y pida que lo libere.
wait-directory = turno lo retiene, porque un directorio que usan los trabajos de su dueño no responde. Se libera cuando el directorio vuelva a responder.
next-directory = Si este trabajo no usa ese directorio: scontrol release { $id }
    .portal = Si este trabajo no usa ese directorio, libérelo.
wait-restored = Está retenido, porque la base de datos del clúster se restauró de una copia, y el trabajo pudo ejecutarse después de esa copia.
next-restored = Busque su salida. Si ya se ejecutó: scancel { $id }. Si no: scontrol release { $id }
    .portal = Busque su salida. Si ya se ejecutó, cancélelo. Si no, libérelo.
wait-begin = Pidió no empezar antes del { $when }.
next-sooner = Para que empiece antes: { $command }
    .portal = Puede dejar que empiece en cuanto haya sitio.
wait-licenses = Espera licencias que tienen otros trabajos: { $names }.
wait-deadline = Para cumplir su plazo, debe empezar antes del { $when }.
wait-throttle = El array permite { $tasks } a la vez, y tiene { $running } en ejecución.
next-throttle = Para ejecutar más a la vez: { $command }
    .portal = Puede permitir el doble de tareas a la vez.
wait-reservation = Su reserva { $name } empieza el { $when }.
wait-reservation-barred = Su reserva { $name } ya no es para { $user }, así que no puede empezar.
wait-reservation-gone = Su reserva { $name } terminó o fue eliminada, así que no puede empezar.
next-unreserved = Para ejecutarlo fuera de la reserva: { $command }
    .portal = Puede ejecutarlo fuera de la reserva.
wait-rule = Las normas del laboratorio lo retienen: { $breach }
wait-rules = Las normas del laboratorio lo retienen.
next-limits = Vea sus límites y lo que cuenta en ellos: turno user show
    .portal = Vea sus límites y lo que cuenta en ellos. Si necesita más, pídalo al equipo.
wait-reservation-ends = Se detendrá a más tardar el { $end }, cuando termina su reserva.
wait-misfit = No puede ejecutarse en el clúster tal como está ahora: { $misfit }.
next-change = Cámbielo con `scontrol update JobId={ $id }`, o cancélelo: scancel { $id }
    .portal = Cancélelo y envíe un trabajo que quepa en el clúster.
awaited-namesake = el fin del trabajo { $job }, que tiene el mismo nombre
awaited-start = el inicio del trabajo { $job }
awaited-delay = { $delay } tras el inicio del trabajo { $job }
awaited-end = el fin del trabajo { $job }
awaited-success = el éxito del trabajo { $job }
awaited-failure = el fallo del trabajo { $job }
awaited-pair = el éxito de la tarea del mismo índice en el trabajo { $job }
awaited-more = { $count } más
awaited-both = { $first }, y { $last }
awaited-either = { $first }, o { $last }
wait-dependency = Espera { $awaited }.
wait-in-vain = Espera { $awaited }, y eso ya no puede ocurrir, así que nunca empezará.
next-see-fate = Vea qué fue de ese trabajo: turno why { $job }
    .portal = Vea qué fue del trabajo { $job }.
next-see-progress = Vea cómo va: turno why { $job }
    .portal = Vea cómo va el trabajo { $job }.
next-lift = Para ejecutarlo de todos modos: { $command }
    .portal = Para ejecutarlo de todos modos, quite su dependencia.
next-else-cancel = Si no, cancélelo: scancel { $id }
    .portal = Si no, cancélelo.
wait-kept = Hay sitio para él ahora, pero podría seguir en ejecución cuando el trabajo { $other } deba empezar allí.
wait-kept-until = Hay sitio para él ahora, pero podría seguir en ejecución cuando el trabajo { $other } deba empezar allí, el { $when }.
wait-no-backfill = Hay sitio para él ahora, pero el trabajo { $other } va primero allí, y el relleno de huecos (backfill) está desactivado.
plan-preempting = Hay trabajos desalojables dejándole sitio en { $nodes }, así que debería empezar a más tardar el { $when }.
plan-whole = Debería empezar a más tardar el { $when } en { $nodes }: antes si otros trabajos terminan pronto, y después si uno de mayor prioridad necesita sus nodos.
plan-partial = Solo se planifican los primeros { $planned } trabajos en cola, y su turno llega después del { $when }.
plan-endless = No se puede prever su inicio, porque espera a un trabajo sin límite de tiempo.
plan-preemptible = Es desalojable, así que solo empieza en nodos que ningún otro trabajo quiere, y no tiene inicio previsto.
why-rerun-pilot = La causa: { $cause }.
pilots-partition = La partición { $partition } obtiene sus nodos de Slurm, en asignaciones piloto que solo sirven a { $user }.
pilots-soon = No hay ningún piloto; se va a enviar uno.
pilots-retry = No se intentará otro piloto antes de { $when }.
pilots-most-for-user = { $user } ya tiene todos los pilotos que se permiten a un usuario.
pilots-most-in-all = La partición ya tiene todos los pilotos que se le permiten; el siguiente llegará cuando uno se vaya.
pilots-no-submitter = No se puede enviar ningún piloto hasta que vuelva el worker de { $node }.
pilots-unasked = No se pudo consultar a Slurm sobre los pilotos: { $cause }.
pilot-submitting = Se está enviando el piloto { $id }.
pilot-queued = El piloto { $id } es el trabajo { $job } de Slurm ({ $state }) y aún no se ha unido.
pilot-running = El piloto { $id } funciona como { $nodes } hasta { $when }, y solo acepta trabajos cuyo límite de tiempo acabe antes.
pilot-endless = El piloto { $id } funciona como { $nodes }.
pilot-refused = No se pudo enviar el piloto { $id }{ $because }
pilot-killed = El piloto { $id }, trabajo { $job }, fue terminado en Slurm ({ $state }){ $because }
pilot-useless = El piloto { $id } empezó, y se fue porque no podía aceptar ninguno de los trabajos en espera{ $because }
pilot-silent = Se perdió el piloto { $id }{ $because }
next-pilots = Déjelo en la cola; `turno pilot list` muestra los pilotos.
    .portal = Déjelo en la cola hasta que un piloto pueda aceptarlo.
next-pilots-troubled = Déjelo en la cola, pues turno lo reintenta. Si esto sigue, muestre `turno pilot list --all` a quien administre turno.
    .portal = Déjelo en la cola, pues turno lo reintenta. Si esto sigue, avise al equipo.
plan-nodes-away = No tiene inicio previsto hasta que vuelvan esos nodos.
plan-none = Aún no tiene inicio previsto, ya que solo se planifican los primeros { $planned } trabajos en cola.
next-smaller = Con { $change } empezaría ahora: { $command }
    .portal = Con { $change } empezaría ahora.
next-ask-nodes = Pregunte a un administrador cuándo vuelven los nodos; `sinfo -R` y `sinfo -T` muestran lo que se sabe.
    .portal = Vea lo que se sabe de los nodos, o pregunte al equipo cuándo vuelven.
next-leave = Déjelo en la cola: ninguna petición menor empezaría ahora, y reenviarlo solo reiniciaría su espera.
asks-memory = { $memory } de memoria
asks-all-memory = toda la memoria
asks-per-cpu = { $amount } por CPU
asks-per-gpu = { $amount } por GPU
asks-per-node = { $amount } en cada nodo
asks-per-task = { $amount } por tarea
asks-time = un límite de tiempo de { $limit }
asks-shared = un nodo compartido
asks-any-node = cualquier nodo, sin --nodelist,
    .portal = libre elección de nodos
asks-partition = la partición { $names }
needs-own-nodes = { $needs } en { $nodes } en exclusiva
needs-nodes = { $needs } en { $nodes }
needs-named = { $needs }, con { $nodes },
needs-no-limit = sin límite de tiempo
needs-time = durante { $limit }
wait-needs = Necesita { $needs } en { $partitions }, { $time }.
wait-each-needs = Cada tarea necesita { $needs } en { $partitions }, { $time }.
supply-one = En el único nodo que podría usar quedan { $free }, y { $memory } de memoria.
supply-many = En los { $nodes } nodos que podría usar quedan { $free }, como mucho { $cpus } y { $memory } de memoria en uno solo; { $idle }.
supply-none-idle = ninguno está libre
supply-idle =
    { $count ->
        [one] { $count } está libre
       *[other] { $count } están libres
    }
away-gpu = La GPU { $position } de { $node } está fuera de servicio: { $cause }.
away-for-user = { $node } no puede ejecutarlo por ahora: { $cause }.
away-scratch = Pide { $asked } de espacio temporal, y en ningún nodo que podría usar quedan más de { $free }.
away-drained =
    { $count ->
        [one] { $names } está fuera de servicio desde el { $since }: { $reason }.
       *[other] { $names } están fuera de servicio desde el { $since }: { $reason }.
    }
away-down =
    { $count ->
        [one] { $names } está caído, sin worker conectado.
       *[other] { $names } están caídos, sin worker conectado.
    }
away-maintenance = { $nodes } para mantenimiento
away-for-now = nuevo aviso
away-soon = La reserva { $name } toma { $nodes } desde el { $when } hasta { $until }, y el trabajo podría no terminar antes.
away-reserved = La reserva { $name } ocupa { $nodes } hasta { $until }.
ahead-fairshare = { $jobs } de quienes han usado menos de su cuota últimamente
ahead-own = { $jobs } también de { $user }
ahead-age = { $jobs } de envío anterior
ahead-overdue = { $jobs } con preferencia por su larga espera
ahead-partition = { $jobs } en una partición que va primero
ahead-qos = { $jobs } con una QOS más alta
ahead-size = { $jobs } con preferencia por su tamaño
ahead-nice = { $jobs } con un --nice menor
    .portal = { $jobs } con un ajuste de prioridad más favorable
order-overdue = Ningún trabajo va por delante: ha esperado tanto que va primero.
order-first = Ningún trabajo va por delante.
order-at-least = Al menos { $count } trabajos van por delante: { $groups }.
order-alike =
    { $count ->
        [one] Por delante va { $groups }.
       *[other] Por delante van { $groups }.
    }
order-mixed = { $count } trabajos van por delante: { $groups }.
order-share = { $user } suma el { $percent } % del uso reciente del clúster, y ocupa el puesto { $rank } de { $all } en el fairshare (vea sshare). El uso cuenta la mitad tras { $span }.
    .portal = { $user } suma el { $percent } % del uso reciente del clúster, y ocupa el puesto { $rank } de { $all } en el fairshare. El uso cuenta la mitad tras { $span }.

## Correo sobre trabajos

job-began = El trabajo { $id } ({ $name }) ha empezado
job-ended = El trabajo { $id } ({ $name }) terminó: { $state }
job-requeued = El trabajo { $id } ({ $name }) volvió a la cola
job-time-used = El trabajo { $id } ({ $name }) ha usado el { $percent } % de su límite de tiempo
job-disappointed = El trabajo { $id } ({ $name }) no podrá empezar
job-node-silent = El trabajo { $id } ({ $name }) está en un nodo que no responde
job-unattended = El trabajo { $id } ({ $name }) perdió su srun o salloc
array-began = El array de trabajos { $id } ({ $name }) ha empezado
array-ended = El array de trabajos { $id } ({ $name }) terminó: { $state }
about-requeue = Su ejecución terminó como { $state }{ $because } Empezará de nuevo desde el principio, sin que tenga que hacer nada.
about-time-used = Se detendrá el { $end }. Si necesita más, haga que guarde su estado o pida ya más tiempo al equipo.
about-dependency = Su dependencia ({ $dependency }) ya no puede cumplirse.
next-dependency = Cancélelo con `scancel { $id }`, o déjelo ejecutarse con `scontrol update JobId={ $id } Dependency=`.
    .portal = Cancélelo, o quite su dependencia para que se ejecute.
about-unattended = El srun o salloc que lo inició lleva diez minutos o más sin conexión. El trabajo conserva sus recursos y su salida hasta que ese comando vuelva, o hasta su límite de tiempo.
next-unattended = Si ese comando no va a volver: scancel { $id }
    .portal = Si ese comando no va a volver, cancele el trabajo.
next-failed-tasks = Para repetir solo las tareas que no se completaron, envíelo con --array={ $tasks }
    .portal = Puede repetir solo las tareas que no se completaron: { $tasks }.
next-list-tasks = Para ver las tareas: sacct --jobs={ $id }
    .portal = Vea las tareas en la página del trabajo { $id }.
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
    .portal = ¿Necesita ayuda? Pídala en la página del trabajo, en el enlace de arriba.
digest-subject = { $count } novedades de sus trabajos: { $summary }
digest = Pasaron muchas cosas con sus trabajos en poco tiempo, así que va todo en un solo correo.
digest-began =
    { $count ->
        [one] { $count } inicio
       *[other] { $count } inicios
    }
digest-requeued = { $count } de vuelta en la cola
digest-node-silent = { $count } en un nodo que no responde
digest-about-silence = Los trabajos en un nodo que no responde se conservan, y pueden seguir en marcha. Lo más seguro es esperar al nodo. `scontrol requeue ID` ejecuta uno de nuevo en otro nodo, con el riesgo de dos copias, y `scancel ID` lo abandona.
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
ticket-copied = { $author } le añadió al ticket { $ticket }.
ticket-asks-for = El ticket pide una excepción a la norma { $rule }, hasta el { $until }: { $limits }
ticket-asks-to-lift = El ticket pide levantar por completo la norma { $rule }, hasta el { $until }.
ticket-unproven = Esto llegó por correo, y solo la línea From dice quién lo escribió.
ticket-attached = Adjuntos: { $names }
ticket-left-out = Omitidos por tamaño o cantidad (como máximo { $size } cada uno): { $names }
ticket-outsider = { $author } no está en el ticket, así que esto solo llegó al equipo. Si es alguien del equipo, envíelo de nuevo desde su dirección registrada.
ticket-kept-as-note = Un correo a su nombre quedó como nota interna en el ticket { $ticket }, porque no respondía a ningún correo suyo. Para llegar al solicitante, responda a este.
ticket-by-reply-alone = Para contestar, responda a este correo.
ticket-by-reply = Para contestar, responda a este correo. En el clúster: turno ticket show { $ticket }
    .portal = Para responder, conteste este correo o use el enlace de arriba.
ticket-by-command = Para leerlo todo y contestar: turno ticket show { $ticket }, turno ticket reply { $ticket }
    .portal = Para leerlo todo y responder, use el enlace de arriba.

## Las normas del laboratorio y su gente

sign-in-subject = Su enlace para iniciar sesión
sign-in = Este enlace inicia su sesión en el portal. Funciona una sola vez, y durante { $minutes } minutos. No se lo pase a nadie.
sign-in-unasked = Si no lo ha pedido, no tiene que hacer nada.
sign-in-unconfirmed-subject = Esta dirección aún no permite iniciar sesión
sign-in-unconfirmed =
    Un administrador ha registrado esta dirección para la cuenta { $name }, y su dueño no la ha confirmado.

    Entre en el clúster como { $name } y ejecute `turno user confirm-address { $address }`. Si no tiene un shell allí, pida al equipo que la confirme como root.
note-linked-subject = Se ha vinculado una identidad a su cuenta
note-linked = { $identity } ya puede iniciar sesión como usted. Si no la ha vinculado usted, avise al equipo de inmediato.
note-address-subject = Las direcciones de su cuenta han cambiado
note-address =
    { $by } ha cambiado las direcciones de la cuenta { $name }. Ahora son: { $addresses }

    Si no lo esperaba, avise al equipo de inmediato.
note-stopped-subject = Se detuvo el trabajo { $job }
note-stopped =
    Se detuvo el trabajo { $job }: { $breach }

    Para recurrir: turno ticket open --kind appeal --job { $job }
    .portal =
        Se detuvo el trabajo { $job }: { $breach }

        Para recurrir, abra la página del trabajo con el enlace de abajo.
note-directory-subject = Un directorio que usan sus trabajos no responde
note-directory =
    En { $nodes }, un trabajo suyo quedó bloqueado en un directorio que no responde. El equipo está avisado.

    Sus trabajos en cola pueden quedar retenidos hasta que vuelva a responder, y entonces empiezan solos. Para iniciar uno que no usa ese directorio: scontrol release ID
    .portal =
        En { $nodes }, un trabajo suyo quedó bloqueado en un directorio que no responde. El equipo está avisado.

        Sus trabajos en cola pueden quedar retenidos hasta que vuelva a responder, y entonces empiezan solos. Para iniciar uno que no usa ese directorio, use el enlace de abajo, abra el trabajo y libérelo.
note-idle-subject = El trabajo { $job } retiene una GPU inactiva
note-idle = Una GPU del trabajo { $job } lleva { $idle } inactiva. { $message } (norma { $rule })
note-idle-last-subject = El trabajo { $job } retiene una GPU inactiva
note-idle-last = Una GPU del trabajo { $job } lleva { $idle } inactiva, y el trabajo se cancelará si sigue así { $time } más. { $message } (norma { $rule })
note-app-idle-subject = { $app } no tiene actividad y se detendrá
note-app-idle = Tu { $app } (trabajo { $job }) lleva { $idle } sin actividad. Se detendrá si sigue así { $time } más, y entonces se perderá lo que no esté guardado. Para que siga en marcha, abre la aplicación: turno app open { $job }
    .portal = Tu { $app } (trabajo { $job }) lleva { $idle } sin actividad. Se detendrá si sigue así { $time } más, y entonces se perderá lo que no esté guardado. Para que siga en marcha, usa el enlace de abajo y abre la aplicación.
note-app-stopped-subject = { $app } se ha detenido
note-app-stopped = Tu { $app } (trabajo { $job }) se ha detenido tras { $idle } sin actividad, para que otros puedan usar sus recursos. Tus archivos guardados se conservan. Puedes iniciar la aplicación de nuevo.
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
    .portal =
        Tiene una advertencia: { $grounds }

        Para recurrir, use el enlace de abajo.
note-suspension-subject = Su acceso está suspendido
note-suspension =
    Su acceso está suspendido: { $grounds }

    Para recurrir: turno ticket open --kind appeal
    .portal =
        Su acceso está suspendido: { $grounds }

        Para recurrir, use el enlace de abajo.
note-suspension-until-subject = Su acceso está suspendido
note-suspension-until =
    Su acceso está suspendido hasta el { $until }: { $grounds }

    Para recurrir: turno ticket open --kind appeal
    .portal =
        Su acceso está suspendido hasta el { $until }: { $grounds }

        Para recurrir, use el enlace de abajo.
note-revocation-subject = Su acceso está revocado
note-revocation =
    Su acceso está revocado: { $grounds }

    Para recurrir: turno ticket open --kind appeal
    .portal =
        Su acceso está revocado: { $grounds }

        Para recurrir, use el enlace de abajo.
note-reinstatement-subject = Su acceso está restablecido
note-reinstatement = Su acceso está restablecido: { $grounds }
note-sponsor-subject = { $name } le indica como responsable
note-sponsor =
    { $name } pide usar el clúster, para: { $purpose }
    Perfil: { $profile }

    Responda con `turno user confirm { $name } --revision { $revision }` o `decline`.
    .portal =
        { $name } pide usar el clúster, para: { $purpose }
        Perfil: { $profile }

        Para confirmar o rechazar la solicitud, use el enlace de abajo.
note-approved-subject = Su acceso está aprobado
note-approved = Su cuenta es { $name }. Empiece con `turno rules accept`.
    .portal = Su cuenta es { $name }. Para empezar, use el enlace de abajo y acepte las normas.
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

    Un administrador responde con `turno user approve { $name } --revision { $revision }` o `decline`.
    .portal =
        { $name } espera la aprobación, para usar el clúster para: { $purpose }

        Un administrador la aprueba o la rechaza en el portal, en Personas.
matter-approved = { $by } lo aprobó.
matter-declined = { $by } lo rechazó: { $reason }
matter-renamed = La solicitud es ahora para el nombre de usuario { $name }, en lugar de { $former }.
matter-withdrawn = { $by } retiró la solicitud.
matter-case-subject = Caso { $case }: { $user } y la norma { $rule }
matter-case =
    { $what }.
    { $message }

    Se resuelve con `turno case close { $case }` o `turno case exempt { $case }`.
    .portal =
        { $what }.
        { $message }

        El caso se cierra en su página del portal.
matter-case-closed = { $by } cerró el caso: { $reason }
matter-drain-subject = { $nodes } fuera de servicio: { $reason }
matter-drain =
    { $by } retiró del servicio { $nodes }: { $reason }

    Cuando esté resuelto: scontrol update NodeName={ $nodes } State=RESUME
    .portal =
        { $by } retiró del servicio { $nodes }: { $reason }

        Cuando esté resuelto, reanude el nodo en el portal, en Nodos.
matter-ailment-subject = { $nodes } fuera de servicio: { $reason }
matter-ailment =
    No empieza ningún trabajo en { $nodes } mientras dure esto: { $reason }

    `turno doctor` allí da más detalles.
matter-gpu-subject = GPU { $gpu } de { $nodes } fuera de servicio: { $reason }
matter-gpu =
    La GPU { $gpu } de { $nodes } no se asigna a ningún trabajo: { $reason }

    Cuando esté resuelto: scontrol update NodeName={ $nodes } State=RESUME
    .portal =
        La GPU { $gpu } de { $nodes } no se asigna a ningún trabajo: { $reason }

        Cuando esté resuelto, reanude el nodo en el portal, en Nodos.
matter-silent-subject = { $nodes } está caído
matter-silent =
    { $nodes } no responde desde hace más que node_timeout. Sus trabajos se conservan, y pueden seguir en marcha.

    Inicie su worker o repare su red, y los trabajos continúan. Si la máquina quedó apagada, esto los reencola: scontrol update NodeName={ $nodes } State=DOWN Reason=off
    .portal =
        { $nodes } no responde desde hace más que node_timeout. Sus trabajos se conservan, y pueden seguir en marcha.

        Inicie su worker o repare su red, y los trabajos continúan. Si la máquina quedó apagada, póngala fuera de servicio en el portal, en Nodos, y así se reencolan.
matter-account-subject = { $nodes } no puede consultar cuentas
matter-account =
    En { $nodes }: { $reason }. Los trabajos de ese usuario esperan o se ejecutan en otro nodo, y `sinfo -R` lista otros usuarios así.

    Pruebe `getent passwd { $by }` allí. El worker sigue intentándolo solo.
matter-directory-subject = Un directorio de { $by } no responde
matter-directory =
    En { $nodes }: { $reason }. Los trabajos por lotes de ese usuario esperan hasta que responda, y los de los demás continúan.

    Busque un montaje bloqueado con `dmesg` allí.
matter-supervisor-subject = { $nodes }: { $reason }
matter-supervisor =
    En { $nodes }: { $reason }. Los demás trabajos del nodo continúan.

    El registro del worker tiene el id del proceso. Si el proceso está detenido, `kill -CONT` lo reanuda, y cancelar el trabajo también.
matter-over = Ya no ocurre en { $nodes }.
matter-granted = { $by } concedió una excepción a la norma { $rule }, hasta el { $until }: { $limits }
matter-lifted = { $by } levantó por completo la norma { $rule }, hasta el { $until }.

## Announcements, maintenance and changes of the configuration

note-announcement-subject = { $subject }
note-announcement =
    { $text }

    Escrito por { $by }.
announcement-has-more = { $subject } (para leerlo: turno announce --list)
note-maintenance-subject = Mantenimiento desde { $start }
note-maintenance = Hay mantenimiento previsto en { $nodes } desde { $start } hasta { $end }. Allí un trabajo solo empieza antes si su límite de tiempo vence a tiempo.
note-maintenance-open-subject = Mantenimiento desde { $start }
note-maintenance-open = Hay mantenimiento previsto en { $nodes } desde { $start } hasta nuevo aviso. Allí un trabajo solo empieza antes si su límite de tiempo vence a tiempo.
note-maintenance-over-subject = El mantenimiento ha terminado
note-maintenance-over = El mantenimiento de { $nodes } ha terminado.
note-maintenance-off-subject = El mantenimiento se ha cancelado
note-maintenance-off = Se ha cancelado el mantenimiento previsto para { $start }.
note-stranded-subject = Algunos de sus trabajos ya no pueden empezar
note-stranded =
    La configuración del clúster ha cambiado. Trabajos suyos en espera que ya no pueden empezar: { $count }

    { $jobs }

    Siguen en la cola. Cámbielos con `scontrol update` o cancélelos.
    .portal =
        La configuración del clúster ha cambiado. Trabajos suyos en espera que ya no pueden empezar: { $count }

        { $jobs }

        Siguen en la cola hasta que los cambie o los cancele.
wait-partition-closed = El equipo ha detenido la partición { $names }. Sus trabajos empezarán cuando la abra de nuevo.
notice-reserved = La reserva { $name } guarda CPU o GPU para usted. Para usarlas, indique --reservation={ $name }.
ticket-asks-for-time = El ticket pide añadir { $more } al límite de tiempo del trabajo, que es de { $limit }.
matter-time-granted = { $by } subió el límite de tiempo del trabajo { $job } a { $limit }.

## Welcome mail and classes

welcome-account-subject = Le damos la bienvenida a { $cluster }
welcome-account = Ya puede usar el clúster { $cluster }. Su cuenta es { $name }.
welcome-link = El enlace de abajo inicia su sesión una sola vez, en un plazo de { $days } días. Después, la página de inicio de sesión le envía otro.
welcome-no-link = Entre en el clúster como { $name }. Allí, `turno login` le da un enlace al portal.
note-class-member-subject = Usted está en la clase { $title }
note-class-member = Usted está en la clase { $title } hasta { $until }. Su responsable, { $sponsor }, puede leer el script y la salida de cada trabajo que ejecute en la cuenta { $name }, y ve cuánto usa.
note-class-invited-subject = { $sponsor } le invita a la clase { $title }
note-class-invited =
    Si se une a la clase { $title }, { $sponsor } podrá leer el script y la salida de cada trabajo que ejecute en la cuenta { $name }.

    Para unirse: turno class join { $name }
    .portal =
        Si se une a la clase { $title }, { $sponsor } podrá leer el script y la salida de cada trabajo que ejecute en la cuenta { $name }.

        Para unirse, use el enlace de abajo.
note-class-over-subject = Usted ya no está en la clase { $title }
note-class-over = Usted ya no está en la clase { $name }. Conserva su acceso al clúster.
note-class-access-over-subject = Usted ya no está en la clase { $title }
note-class-access-over = Usted ya no está en la clase { $name }, así que su acceso al clúster ha terminado. No es una sanción. Sus trabajos en ejecución terminan, los que esperan se cancelan y sus archivos se conservan. Para seguir usando el clúster, abra un ticket.
notice-class = Este trabajo es de la clase { $name }, así que { $sponsor } puede leer su script y su salida.
