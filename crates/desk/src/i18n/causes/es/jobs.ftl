# Refusals, warnings and causes about jobs, as translations of ../en/jobs.ftl.

## Frames that join other texts

job-frame-chain = { $text }: { $text_cause }
job-frame-place = { $name }: { $text }
job-frame-advice = { $text }; { $text_more }
job-frame-line = { $file }, línea { $count }: { $text }
job-frame-node = en { $node }, { $text }
job-frame-step = en el paso { $step }, { $text }
job-choose-from = elija entre { $names }
job-list-more = { $names } y { $count } más

## Counts

job-count-cpu = { $count } CPU
job-count-cpus = { $count } CPU
job-count-gpu = { $count } GPU
job-count-gpus = { $count } GPU
job-count-core = { $count } núcleo
job-count-cores = { $count } núcleos
job-count-node = { $count } nodo
job-count-nodes = { $count } nodos
job-count-task = { $count } tarea
job-count-tasks = { $count } tareas
job-count-job = { $count } trabajo
job-count-jobs = { $count } trabajos
job-count-running-job = { $count } trabajo en ejecución
job-count-running-jobs = { $count } trabajos en ejecución
job-count-unfinished-job = { $count } trabajo sin terminar
job-count-unfinished-jobs = { $count } trabajos sin terminar
job-count-file = { $count } archivo
job-count-files = { $count } archivos
job-count-second = { $count } segundo
job-count-seconds = { $count } segundos
job-count-message = { $count } mensaje
job-count-messages = { $count } mensajes
job-count-memory-error = { $count } error de memoria
job-count-memory-errors = { $count } errores de memoria
job-count-bytes =
    { $count ->
        [one] { $count } byte
       *[other] { $count } bytes
    }

## Sizes, ranges and labels

job-too-large = { $text_what } supera el límite de { $text_limit }; { $text_advice }
job-control-character = { $text_what } tiene un salto de línea u otro carácter de control; quítelo
job-path-zero-byte = { $text_what } tiene un byte nulo, que ninguna ruta puede tener
job-incomplete = { $text_what } no llegó por completo: { $text }
job-what-script = el script
job-what-module = el módulo
job-what-module-data = los datos del módulo
job-what-command = el comando
job-what-image = el nombre de la imagen
job-what-request = la petición
job-what-arguments = la lista de argumentos
job-what-environment = el entorno
job-what-name = el nombre del trabajo
job-what-account = la cuenta
job-what-qos = la QOS
job-what-reservation = la reserva
job-what-comment = el comentario
job-what-search = el nombre que buscar
job-what-host = el nombre de la máquina que envía el trabajo
job-what-working-folder = la carpeta de trabajo
job-what-file-name = el nombre del archivo
job-what-error-file = el nombre del archivo de errores
job-what-output-file = el nombre del archivo de salida
job-what-input-file = el nombre del archivo de entrada
job-what-mount-folder = la carpeta de un montaje
job-what-mount-place = el punto de un montaje
job-advice-shorten = use algo más corto
job-advice-script-size = guarde los datos en archivos y, si el módulo es grande, súbalo antes
    .portal = ponga los datos en «Archivos de entrada»
job-advice-arguments-size = pase los datos largos en un archivo
job-advice-environment-size = elimine las variables grandes o use --export
job-advice-request-size = guarde los datos grandes en archivos del clúster
job-out-of-range = { $text_field } debe estar entre { $min } y { $max }
job-field-names = el número de nombres en { $field }
job-field-name-length = la longitud de un nombre en { $field }
job-field-gpu-model = la longitud de gpus.model
    .portal = la longitud del nombre del modelo de GPU
job-field-partitions = el número de particiones
job-field-required-nodes = el número de nodos exigidos
job-field-excluded-nodes = el número de nodos excluidos
job-filter-too-long = un filtro tiene como máximo { $max } elementos; consulte por partes

## Submitting a job

job-account-none = { $user } no está en la cuenta { $name }; quite --account o consulte a un administrador
job-account-other = { $user } no está en la cuenta { $name }; elija entre { $accounts }
job-account-label = la cuenta { $name } es solo una etiqueta; el trabajo se carga a { $account }
job-qos-no-effect = --qos={ $name } no tiene efecto: este clúster solo tiene la QOS { $qos }
job-no-such-qos = no tiene la QOS { $name }; elija entre { $names }
job-warning-signal-range = warning.signal debe estar entre 1 y 64
    .portal = la señal de --signal debe estar entre 1 y 64
job-signal-early = --signal llegaría antes del inicio, así que llega al cabo de { $time }
job-deadline-passed = el plazo de --deadline ya pasó; indique uno posterior
job-deadline-too-near = el límite de tiempo va más allá de --deadline, así que el trabajo no se ejecutará
job-other-cluster = --clusters nombra otro clúster, y el trabajo va a este, { $name }
job-no-such-reservation = no existe la reserva { $name }; `sinfo -T` las muestra
    .portal = no existe la reserva { $name }; la vista general las muestra
job-reservation-closed = la reserva { $name } no es para { $user }; quite --reservation o consulte a un administrador
job-mail-too-many = --mail-user admite como máximo { $max } direcciones
job-mail-address = --mail-user={ $address }: escriba una dirección como nombre@example.org
job-mail-outside = --mail-user={ $address }: sus trabajos pueden escribir a { $max } direcciones externas, y luego a una más cada día; use una que ya haya usado o quite la opción
job-array-attached = no es posible conectarse a un array; envíelo con sbatch
    .portal = no es posible conectarse a un array; envíelo desde «Enviar un trabajo»
job-array-needs-script = un array necesita un script que ejecutar
job-key-reused = esta Idempotency-Key creó el trabajo { $id } con otra petición; use una clave nueva
    .portal = este formulario ya creó el trabajo { $id } con otros valores; ábralo de nuevo
job-key-unknown = no ha enviado ningún trabajo con esa clave
job-scripts-full = sus scripts guardados superarían { $limit }; pida a un administrador que suba max_scripts_per_user o configure [retention], y guarde los datos en archivos y no en scripts
job-x11-cookie = x11.cookie debe tener { $bytes } bytes
    .portal = la cookie de X11 debe tener { $bytes } bytes
job-native-only = --multi-prog, --task-prolog, --task-epilog y --x11 solo funcionan con programas nativos, y este paso se ejecuta en el sandbox WASI
job-multi-prog-ranges = un archivo de --multi-prog tiene como máximo { $max } rangos de tareas; una los contiguos y use %t
job-multi-prog-command = cada entrada de "programs" necesita un comando
    .portal = cada línea de un archivo de --multi-prog necesita un comando
job-attached-one-task = un trabajo al que uno se conecta es una sola tarea simple; pídalo con "allocate" e inicie un paso en él
    .portal = un trabajo al que uno se conecta es una sola tarea simple; envíe un script que inicie sus tareas con srun
job-begin-after-deadline = --begin no es anterior a --deadline; corrija uno de los dos
job-memory-needs-gpus = --mem-per-gpu necesita GPU; pida alguna o use --mem
    .portal = --mem-per-gpu necesita GPU; rellene «GPU» o use «Memoria» en su lugar
job-time-min-too-long = --time-min es mayor que --time; corrija uno de los dos
    .portal = --time-min es mayor que el límite de tiempo; corrija uno de los dos
job-fewer-nodes = con { $text_tasks } no se pueden usar { $nodes } nodos, así que el trabajo recibe { $given }
job-not-wasm = esto no es un módulo WebAssembly: no empieza por \0asm
job-runs-once = { $name } no usa MPI, así que se ejecuta una sola vez, aunque el trabajo tiene { $tasks } tareas; pida hilos con --cpus-per-task o lance copias con srun
    .portal = { $name } no usa MPI, así que se ejecuta una sola vez, aunque el trabajo tiene { $tasks } tareas; para usar hilos, rellene «CPU por tarea»
job-sources-too-many = un trabajo tiene como máximo { $max } archivos fuente; compile un programa más grande con un script
job-sources-none = no hay ningún archivo que compilar; su nombre debe terminar en .c, .cpp o similar
job-source-name = { $name } no puede ser el nombre de un archivo fuente; use uno sin carpeta que empiece por una letra o un dígito
job-sources-same-name = dos archivos fuente se llaman { $name }; cambie el nombre de uno
job-source-zero-byte = { $name } tiene un byte nulo, así que no es código fuente; guárdelo como texto sin formato en UTF-8
job-what-sources = el código fuente
job-advice-sources-size = guarde los datos en archivos de entrada
job-modules-full = sus módulos guardados superarían { $limit }; cada uno se elimina un día después de subirlo, cuando ningún trabajo lo necesita
job-module-unknown = no ha subido ningún módulo { $digest } últimamente; envíelo con POST a { $path }
    .portal = el módulo ya no está guardado; elíjalo de nuevo en «O un archivo que ejecutar»
job-folder-not-absolute = indique "chdir" o "submit_dir" como ruta absoluta
    .portal = la carpeta de trabajo debe ser una ruta que empiece por /; corríjala o déjela vacía
job-foreign-directives = { $name }: las líneas #PBS y #BSUB no tienen efecto en turno; escríbalas como líneas #SBATCH
job-one-program = indique exactamente uno de "script", "sources", "module" y "command"
    .portal = escriba un script o elija un archivo que ejecutar, pero no ambos
job-argument-zero-byte = un argumento tiene un byte nulo, que no se puede pasar a ningún programa
job-private-tmp-folder = el trabajo tiene su propio /tmp y su propio /dev/shm, así que no puede usar { $path }; elija otra carpeta
job-too-many-mounts = un trabajo tiene como máximo { $max } montajes; monte una carpeta que los contenga
job-mount-needs-folder = un montaje necesita una carpeta del nodo
job-mount-place = no se puede montar en { $place }: la carpeta de trabajo es /, así que elija un punto como /data
job-mount-twice = hay dos carpetas montadas en { $place }; dé a cada una su propio punto
job-view-network-both = --allow-network y --no-network se contradicen; deje solo una
job-view-workdir-relative = --container-workdir debe empezar por /, como /workspace
job-view-wasi = un trabajo WASI no admite opciones --container, y solo un módulo admite --mount; en un script, pásela a srun
job-view-needed = los montajes y --container-workdir necesitan --contain o --container-image; sin ellas, el trabajo ya ve todos sus archivos
job-view-home = un trabajo confinado no admite --container-mount-home; indique con --mount las carpetas que necesita
job-view-not-utf8 = { $path } no es UTF-8, como deben serlo las rutas de un entorno aislado o de una imagen; cámbiele el nombre
job-view-place = no se puede montar nada en { $place }; elija un destino como /data
job-view-working-folder = { $path } no puede ser la carpeta de trabajo de un entorno aislado ni de una imagen; cambie a una carpeta suya o indique --chdir
job-view-stream = el trabajo no puede ver { $path }; elija un archivo de su carpeta de trabajo, o dele la carpeta de ese archivo con --mount
job-view-by-rule = el trabajo está confinado, como exige la norma { $rule }: de sus archivos, solo ve su carpeta de trabajo y sus montajes
job-view-in-home = lo que un trabajo aislado crea en la raíz de su carpeta personal solo aparece allí cuando termina; es mejor trabajar en una subcarpeta
job-view-secrets = el trabajo aislado no recibe { $names }, que puede ser secreto; para pasar una variable, nómbrela como en --export=ALL,NAME
job-view-network-rule = el trabajo no puede tener red; quite --allow-network
job-view-network-site = ningún trabajo de este clúster tiene red; quite --allow-network
job-view-network-parent = un trabajo confinado sin red no puede dársela a otro; quite --allow-network
job-view-parent-folder = un trabajo confinado no puede iniciar otro en { $path }; indique con --chdir una carpeta de { $folder }
job-view-parent-module = un trabajo confinado no puede iniciar un módulo WASI; envíe el módulo como un trabajo propio, desde fuera
job-view-parent-other = lo que inicia un trabajo confinado tiene su imagen y sus montajes; pase esas opciones al primer trabajo
job-view-parent-mail = un trabajo confinado no puede enviar correo a { $address }; pase ese --mail-user al primer trabajo
job-view-step = un paso no puede estar confinado si su trabajo no lo está; pase --contain a sbatch o salloc
job-view-x11 = --x11 daría toda su pantalla a un trabajo confinado; quítela
job-view-cannot-contain = ningún nodo de { $text_scope } puede confinar un trabajo; pida a un administrador que ejecute `turno doctor` en los nodos
    .portal = ningún nodo de { $text_scope } puede confinar un trabajo; pida a un administrador que revise los nodos
job-view-old-workers = los workers de { $text_scope } son demasiado antiguos para trabajos confinados e imágenes; pida a un administrador que los actualice
job-view-old-worker = el worker de { $node } es demasiado antiguo para trabajos confinados e imágenes; pida a un administrador que lo actualice
job-view-not-contained = el trabajo no está confinado; envíelo de nuevo
job-view-no-images = no se permiten imágenes; quite --container-image
job-view-registry = la imagen { $name } no está permitida; tome una de { $names }
job-view-trial-network = pide una red
job-view-trial-files = necesita archivos que un trabajo confinado no vería
job-image-name-malformed = eso no es el nombre de una imagen; escríbalo como ubuntu:24.04, nvcr.io#nvidia/pytorch:24.01-py3 o ./image.tar
job-image-name-digest = el resumen de una imagen es sha256: y 64 dígitos hexadecimales en minúsculas
job-image-name-password = el nombre de una imagen no puede llevar una contraseña; póngala en ~/.docker/config.json
job-image-name-sqsh = turno no puede ejecutar un archivo .sqsh; indique la imagen de la que se importó, o un archivo OCI
job-image-name-sif = turno no puede ejecutar un archivo .sif; llame a apptainer en el trabajo, o indique la imagen con la que se construyó
job-bad-variable = no se puede definir la variable { $name }: un nombre no lleva =, y nada lleva un byte nulo

## Running a job again

job-rerun-not-ended = el trabajo { $id } no ha terminado; espere a que termine o devuélvalo a la cola
    .portal = el trabajo { $id } no ha terminado; espere a que termine o cancélelo antes
job-rerun-interactive = el trabajo { $id } pertenecía a un srun o salloc; ejecute ese comando de nuevo
    .portal = el trabajo { $id } pertenecía a un srun o salloc; el portal no puede repetirlo, así que envíe su comando como script
job-rerun-gone = { $text_what } del trabajo { $id } ya no se conserva; envíe el archivo de nuevo
job-rerun-environment = el entorno del trabajo { $id } se eliminó cuando terminó, así que el nuevo trabajo solo tiene las variables de un inicio de sesión y las que define su script; si necesita otras, envíelo con sbatch
    .portal = el entorno del trabajo { $id } se eliminó cuando terminó, así que el nuevo trabajo solo tiene las variables de un inicio de sesión y las que define su script; si necesita otras, defínalas en el script con «Editar y reenviar»
job-rerun-dependency = el nuevo trabajo no espera la dependencia { $dependency }
job-rerun-new-output = el nuevo trabajo escribe en { $new }, donde %j es su número, para no sobrescribir { $old }
job-rerun-inputs = los archivos de entrada nuevos requieren un trabajo que se haya ejecutado en una carpeta subida; quítelos
job-rerun-no-array = el trabajo { $id } no es un array; quite "tasks"
    .portal = el trabajo { $id } no es un array; use «Ejecutar de nuevo» para todo el trabajo
job-rerun-tasks-not-ended = algunas tareas del array { $id } no han terminado; espere a que terminen o cancélelas
job-rerun-no-tasks = el array { $id } no tiene tales tareas, así que no hay nada que ejecutar
job-rerun-folder-deleted = la carpeta del trabajo { $id } se eliminó, así que el nuevo trabajo no tiene ninguno de sus archivos de entrada
job-rerun-one-task = solo se repite { $id }, y no el resto de su array

## Finding, changing and cancelling jobs

job-not-found = no existe el trabajo { $id }
job-bad-id = { $value } no es un número de trabajo; escríbalo como 12, o 12_3 para una tarea de un array
job-bad-digest = un hash tiene 64 dígitos hexadecimales
job-not-a-script = el trabajo { $id } no es un script
job-has-ended = el trabajo { $id } ha terminado; envíelo de nuevo para repetirlo
    .portal = el trabajo { $id } ha terminado; use «Ejecutar de nuevo» para repetirlo
job-hold-running = el trabajo { $id } está en ejecución; `scontrol requeuehold` lo detiene y lo retiene
    .portal = el trabajo { $id } está en ejecución; solo se puede retener un trabajo en cola, así que use «Cancelar el trabajo» para detenerlo
job-waiting-already = el trabajo { $id } ya está en cola
job-requeue-may-run-twice = { $nodes } no responde, así que un trabajo devuelto a la cola desde allí puede ejecutarse dos veces hasta que ese nodo vuelva
job-requeue-cancelled = el trabajo { $id } está cancelado; envíelo de nuevo
job-requeue-interactive = el trabajo { $id } pertenece a un srun o salloc, que no puede ejecutarlo dos veces; inícielo de nuevo
job-requeue-forbidden = el trabajo { $id } tiene --no-requeue; `scontrol update JobId={ $same_id } Requeue=1` lo anula
    .portal = el trabajo { $id } tiene --no-requeue; cancélelo y luego use «Ejecutar de nuevo»
job-requeue-lost-part = el trabajo { $id } ha perdido una parte en uno de sus nodos y está terminando; envíelo de nuevo
job-requeue-limit = el trabajo { $id } ha llegado al límite de { $max } reinicios; envíelo de nuevo
job-suspend-not-running = el trabajo { $id } no está en ejecución, así que no se puede suspender
job-not-suspended = el trabajo { $id } no está suspendido
job-resumed-shares-cpus = el trabajo { $id } comparte sus CPU con trabajos que empezaron mientras estaba suspendido
job-cancel-empty-filter = el filtro está vacío, lo que abarcaría todos los trabajos; indique trabajos o un usuario
job-signal-range = la señal debe estar entre 1 y 64
job-step-needs-signal = "step" necesita un "signal"; un paso se detiene eliminándolo
    .portal = aquí no se puede cancelar un solo paso; cancele todo el trabajo
job-signal-not-sent = el worker de { $node } no está conectado, así que sus trabajos no recibieron la señal; inténtelo más tarde
job-change-empty = indique algo que cambiar
job-change-running = el trabajo { $id } está en ejecución, así que solo pueden cambiar su nombre, comentario, límite de tiempo, correo y vuelta a la cola
job-change-time-passed = el trabajo { $id } ya lleva { $time } en ejecución; indique un límite mayor o cancélelo
job-change-srun-requeue = un trabajo que pertenece a un srun no puede ejecutarse dos veces
job-needs-name = un trabajo necesita un nombre
job-no-throttle = el trabajo { $id } no es un array, así que no tiene límite de tareas simultáneas

## Usage reports and disk space

job-usage-bad-key = no se puede sumar por { $key }; elija entre { $keys }
job-usage-period = el periodo debe terminar después de empezar
file-disk-no-policy = las normas no miden el espacio en disco
file-disk-no-user = no existe tal usuario con cuenta Unix
file-disk-busy = se está midiendo el espacio en disco de { $name }; espere a que termine
file-disk-no-node = no hay ningún nodo conectado para medirlo; inténtelo más tarde
file-disk-failed = { $node } no puede medirlo: { $text }
file-disk-no-answer = no respondió
file-disk-cannot-look = no se puede examinar { $path }

## Options

option-no-value = --{ $name } no admite valor
option-needs-value = --{ $name } necesita un valor: --{ $usage }
option-ambiguous = --{ $name } es ambigua; escriba una de estas: --{ $names }
option-misspelt = opción desconocida --{ $name }; ¿quería decir --{ $known }?
option-unknown = opción desconocida -{ $name }; --help muestra las opciones
    .portal = opción desconocida -{ $name }; corríjala o quítela
option-not-here = --{ $name } no se puede usar aquí
option-command-line-only = --{ $name } va en la línea de comandos
    .portal = --{ $name } solo funciona en la línea de comandos; quítela
option-node-file = solo sbatch puede leer nodos de un archivo; nómbrelos en --nodelist o --exclude
option-exclusive-scope = --exclusive={ $scope } toma nodos enteros en turno, igual que --exclusive
option-mail-event = --mail-type: { $word } no es un evento, y se ignora
option-propagate = --propagate={ $name } no tiene efecto en turno; fije ese límite con ulimit en el trabajo
option-two-memories = tanto --{ $other } como --{ $name } fijan la memoria; deje solo una
option-variable = la variable { $name }
option-variable-ignored = la variable { $name } no tiene efecto en turno

## Options that are ignored or not supported

option-ignored = --{ $name } no tiene efecto en turno
option-unsupported = turno no admite --{ $name }
option-heterogeneous = turno no admite trabajos heterogéneos; { $text_advice }
option-note-heterogeneous = pida todos los recursos en un solo trabajo y repártalos con varios comandos srun
option-note-container = indique una imagen con --container-image
option-note-remap-root = el trabajo se ejecuta con su usuario, y no como root
option-note-readonly = los cambios en la imagen terminan con el trabajo
option-note-entrypoint = indique el punto de entrada como programa que ejecutar
option-note-container-name = pase --container-image a sbatch o salloc, y todos los pasos compartirán un contenedor
option-note-container-save = construya la imagen con Docker, Podman o Buildah
option-note-cpu-bind = pásela a srun dentro del trabajo
option-note-burst-buffer = pida espacio local con --tmp y copie los datos a $TMPDIR
option-note-no-kill = un trabajo que pierde un nodo se detiene
option-note-contiguous = indique nodos contiguos con --nodelist
option-note-priority = --nice y --qos cambian la prioridad de un trabajo
option-note-gid = ejecute el programa con `sg GRUPO -c COMANDO` dentro del trabajo
option-note-gpus-per-socket = indique el total por nodo con --gpus-per-node
option-note-reboot = pida antes a un administrador que reinicie los nodos
option-note-uid = envíe el trabajo como ese usuario, con `sudo -u USUARIO`
    .portal = el trabajo debe enviarlo ese usuario
option-note-batch = el script se ejecuta en el primer nodo del trabajo, que no se puede elegir por separado
option-note-export-file = exporte antes esas variables en su shell
    .portal = exporte esas variables en el script

## Values of options

option-count = escriba un número entero de 1 a { $max }
option-node-count = escriba un número de nodos como 2, o un rango como 2-4
option-size = escriba un tamaño como 500M o 4G; un número sin unidad son megabytes
option-gpus = escriba un número de GPU como 2, o un modelo y un número como l40s:2
option-signal = escriba el nombre o el número de una señal, como USR1 o 10
option-warning = escriba una señal y los segundos antes del límite, como USR1@300, o B:USR1@300 para el script
option-integer = escriba un número entero, como 100
option-from-zero = escriba un número a partir de 0
option-seconds = escriba un número de segundos, como 60
option-yes-no = escriba yes o no
option-mpi = escriba pmix, pmi2 o none, o quite la opción para tener los dos primeros
option-x11 = escriba all, first o last
option-state = { $word } no es un estado de trabajo; elija entre all, { $states }
option-mail-types = elija entre NONE, ALL, { $events }
option-mount = escriba ORIGEN, ORIGEN:DESTINO u ORIGEN:DESTINO:ro, como /srv/data:/data:ro
option-mount-flag = turno no admite el indicador de montaje { $name }; escriba ro o rw
option-exclusive = escriba --exclusive sin valor
option-open-mode = escriba append o truncate
option-cpu-shape = escriba sockets, núcleos e hilos como 2:8:1 o 2:*
option-hint = escriba nomultithread, multithread, compute_bound o memory_bound
option-time-too-long = un límite de tiempo es de diez años como máximo; escriba UNLIMITED para no tener ninguno
option-time = escriba un tiempo como 30 (minutos), 01:30:00, 2-00:00:00, 90s o 12h
option-moment = escriba un momento como now+2hours, 18:00, tomorrow o 2030-01-31T08:00
option-past-moment = escriba un momento como now-2days, 08:00, yesterday o 2030-01-31T08:00
option-node-file-empty = no nombra ningún nodo; escriba uno en cada línea
option-hostlist = escriba nombres de nodos como compute-[1-3,7],gpu-1
option-hostlist-size = una lista nombra como máximo { $max } nodos, de hasta { $bytes } bytes cada uno
option-export = --export: escriba ALL, NONE o nombres como ALL,A,B=1
option-gres = escriba recursos como gpu:2, gpu:l40s:2 o nvme:10
option-licenses = escriba licencias como matlab:2,ansys
option-distribution = escriba block, cyclic, arbitrary o plane=N, o dos niveles como block:cyclic
option-cpu-bind = escriba none, threads, cores, sockets, ldoms, rank, map_cpu:0,2 o mask_cpu:0x3,0xc, si quiere después de verbose,
option-gpu-bind = escriba none, closest, single:1, per_task:2, map_gpu:1,0 o mask_gpu:0x3,0xc
option-binding-size = una asignación tiene como máximo { $bytes } bytes y { $max } entradas
option-constraint-size = una restricción tiene como máximo { $bytes } bytes
option-constraint = escriba características unidas por & o |, como intel&avx512; no se admiten cantidades (*)

## Arrays and dependencies

option-array = escriba índices como 0-9, 1,4,7 o 1-99:2
option-array-index = el índice más alto permitido es { $max }
option-array-size = un array tiene como máximo { $max } tareas
option-array-throttle = después de % va cuántas tareas pueden ejecutarse a la vez
option-dependency-separators = use , si deben cumplirse todas las condiciones o ? si basta una, pero no ambos
option-dependency-keyword = escriba afterok:ID, afterany:ID, afternotok:ID, after:ID, aftercorr:ID o singleton
option-dependency-no-job = { $keyword } necesita el número de un trabajo, como { $example }:12
option-dependency-tasks = indique una tarea de un array, o todas con el número del array
option-dependency-delay = después de + va un número de minutos
option-dependency-misplaced-delay = un retraso solo va con after y un trabajo entero, como after:12+30
option-dependency-too-many = un trabajo depende de otros { $max } como máximo; conviértalos en un array
option-dependency-too-many-paired = aftercorr admite como máximo { $max } arrays
job-dependency-unknown = no existe un trabajo { $id } del que depender
job-dependency-pruned = el trabajo { $id } terminó hace tanto que ya se borró; quite la dependencia
job-dependency-no-task = el trabajo { $id } no tiene una tarea { $index } de la que depender
job-dependency-cycle = el trabajo { $id } se esperaría a sí mismo; cambie la dependencia

## Options for GPUs that do not agree

option-gpu-models = un trabajo solo puede indicar un modelo de GPU
option-gpu-contradiction = { $text } contradice { $text_other }; haga que coincidan
option-gpu-multiple = las GPU de { $text_larger } deben ser un múltiplo de las de { $text_smaller }
option-gpu-implies-nodes = { $text_first } con { $text_second } necesita { $text_nodes }, lo que
option-gpu-implies-tasks = { $text_first } con { $text_second } da { $text_tasks }, lo que
option-gpu-implies-node-tasks = { $text_first } con { $text_second } da { $text_tasks } en cada nodo, lo que
option-gpu-per-node = --gres o --gpus-per-node
option-nodes-or-tasks = --nodes o --ntasks
option-task-counts = --ntasks o --ntasks-per-node
option-tasks-per-gpu-alone = --ntasks-per-gpu necesita --gpus, --gres o --ntasks
    .portal = --ntasks-per-gpu necesita un número en «GPU», o --ntasks
option-tasks-per-gpu-multiple = el número de tareas debe ser un múltiplo de --ntasks-per-gpu
option-tasks-per-gpu-contradiction = --ntasks-per-gpu y --gpus-per-task se contradicen; deje solo una
option-tasks-per-gpu-count =
    { $count ->
        [one] --ntasks-per-gpu={ $each } y las GPU dan { $count } tarea, pero se indica otro número de tareas; haga que coincidan
       *[other] --ntasks-per-gpu={ $each } y las GPU dan { $count } tareas, pero se indica otro número de tareas; haga que coincidan
    }

## Scripts and their directives

option-script-empty = { $name } está vacío
option-script-binary = { $name } es un programa, no un script; ejecútelo con --wrap o srun
    .portal = { $name } es un programa, no un script; añádalo en «Archivos de entrada» y escriba un script que lo ejecute
option-script-no-interpreter = { $name } no es un script de trabajo: su primera línea debe nombrar un intérprete, como #!/bin/bash
option-script-zero-byte = tiene un byte nulo, así que el archivo está dañado o no es texto; escriba la línea de nuevo
option-directive-ignored = esta directiva se ignora: { $text }
option-directive-late = va después del primer comando, que está en la línea { $line }; súbala
option-directive-spelling = debe escribirse { $directive }
option-directive-indented = tiene sangría; empiece la línea con ella
option-directives-too-many = un script tiene como máximo { $max } directivas de { $size } cada una
option-not-an-option = { $word } no es una opción; ponga entre comillas un valor con espacios, y empiece un comentario con #
option-open-quote = hay unas comillas sin cerrar

## Scripts in the sandbox

job-sandbox-line = { $file }, línea { $count }: { $text }; aquí un script solo puede tener { $text_syntax }
job-sandbox-syntax = líneas de compilación, programas WebAssembly y los comandos de shell que el manual enumera en «Sandbox scripts»
job-sandbox-not-wasm = { $name } no es un módulo WebAssembly; compílelo para WASI
job-sandbox-interpreter = el intérprete debe ser #!/bin/bash o #!/bin/sh
job-sandbox-needs-shell = { $text_syntax } necesita un shell
job-sandbox-here-document = un here-document
job-sandbox-descriptor = >& con algo que no sea 1 o 2
job-sandbox-no-file = una redirección no tiene archivo
job-sandbox-native = { $name } es código nativo
job-sandbox-local = --local saldría del sandbox
job-sandbox-empty-launch = el lanzamiento no nombra ningún módulo
job-sandbox-function = una función
job-sandbox-unexpected = hay un error de sintaxis en { $text }
job-sandbox-line-end = el final de la línea
job-sandbox-early-end = el script termina antes de tiempo
job-sandbox-missing = falta el { $name } correspondiente
job-sandbox-too-deep = el script anida más de { $count } niveles
job-sandbox-too-long = el script tiene más de { $count } comandos y palabras
job-sandbox-argument = { $name } no admite { $value } en el sandbox
job-sandbox-no-value = { $name } necesita un valor

## Jobs that the cluster cannot take

job-queue-full = { $text_whose } el máximo de { $limit } trabajos sin terminar; { $text_advice }
job-queue-full-yours = usted ya tiene
job-queue-full-all = la cola ya tiene
job-queue-full-advice = espere a que terminen algunos o use un array, que cuenta como uno
job-fit-also = { $text }. Además, { $text_more }
job-fit-other-partition = { $text }, o use --partition={ $name }
    .portal = { $text }, o elija la partición { $name }
job-no-such-partition = no existe la partición { $name }; { $text_advice }
job-partition-guess = ¿quería decir { $name }? Elija entre { $names }
job-no-such-node = no existe el nodo { $name }; elija entre { $names }
job-node-both = { $name } está tanto en --nodelist como en --exclude; quítelo de una de las dos
job-license-too-many = el clúster tiene { $total } de la licencia { $name }, y el trabajo pide { $wanted }
job-license-none = el clúster no lleva la cuenta de ninguna licencia; pida a un administrador que añada { $name } en [licenses]
job-license-unknown = no existe la licencia { $name }; el clúster tiene { $names }
job-fit-time = el límite de tiempo de { $partition } es { $max } y el trabajo pide { $text_asked }; pida --time={ $limit } o menos
    .portal = el límite de tiempo de { $partition } es { $max } y el trabajo pide { $text_asked }; ponga { $limit } o menos en «Límite de tiempo»
job-fit-no-limit = tiempo ilimitado
job-fit-pilots-not-root = el worker que envía los pilotos de { $partition } no es root, así que solo sirven a su propio usuario; consulte a un administrador
job-fit-reservation-empty = la reserva { $name } no tiene ningún nodo en { $partition }; quite --reservation
job-fit-pilot-nodes = los nodos de { $partition } van y vienen; quite --nodelist
job-scope-reservation = la reserva { $name } en { $partition }
job-scope-pilot = un piloto de { $partition }
job-fit-node-outside = { $name } no está en { $text_scope }; elija entre { $names }
job-fit-not-root = los workers de { $text_scope } no son root, así que solo ejecutan los trabajos de su propio usuario; consulte a un administrador
job-fit-features = ningún nodo de { $text_scope } tiene las características { $features }; { $text_advice }
job-fit-no-features = allí ningún nodo tiene características, así que pregunte a un administrador qué nodos sirven para el trabajo
job-fit-all-excluded = --nodelist y --exclude no dejan ningún nodo de { $text_scope }; cámbielas
job-fit-layout = ningún nodo de { $text_scope } tiene los sockets, núcleos e hilos que pide el trabajo; `sinfo -o '%N %z'` muestra lo que tienen
    .portal = ningún nodo de { $text_scope } tiene los sockets, núcleos e hilos que pide el trabajo; pida menos o quite esas opciones
job-fit-tasks-per-node = para { $text_tasks } con ese --ntasks-per-node hacen falta { $needed } nodos, pero el trabajo permite { $text_allowed }; aumente --nodes
job-fit-nodes = { $text_scope } tiene { $text_have } con lo necesario y el trabajo necesita { $needed }; pida { $text_most } o menos
job-fit-gres-none = ningún nodo de { $text_scope } tiene { $asked }; pida a un administrador que lo añada a `gres` en [[node]]
job-fit-gres = ningún nodo de { $text_scope } tiene { $asked }; el máximo es { $most }
job-fit-cores = el trabajo toma núcleos enteros, por --hint, --threads-per-core o --ntasks-per-core, y necesita más por nodo de los que hay en { $text_scope }, donde el máximo es { $text_cores }; pida menos en cada nodo
job-fit-sockets = para { $text_tasks } con ese --ntasks-per-socket hacen falta { $needed } sockets, y ningún nodo de { $text_scope } tiene más de { $sockets }; pida más nodos
job-fit-cpus = ningún nodo de { $text_scope } tiene { $cpus } CPU; pida { $max } o menos en cada nodo
job-fit-scratch = ningún nodo de { $text_scope } tiene { $asked } de espacio temporal; pida menos de --tmp={ $max }
job-fit-memory = ningún nodo de { $text_scope } tiene { $asked } de memoria; { $text_advice }
job-fit-memory-per-cpu = ningún nodo de { $text_scope } tiene { $asked } de memoria ({ $cpus } CPU con { $each } cada una); { $text_advice }
job-fit-memory-advice = pida --mem={ $max } o menos
    .portal = ponga { $max } o menos en «Memoria»
job-fit-no-gpus = { $text_scope } no tiene GPU; búsquelas con `sinfo --gpus`
    .portal = { $text_scope } no tiene GPU; busque en la vista general los nodos que tienen
job-fit-gpu-fraction = { $model } no es un número entero de GPU; para una parte de una, indica --gpu-memory
job-fit-gpu-model = { $text_scope } no tiene ninguna GPU del modelo { $model }; pida --gres={ $gres }
    .portal = { $text_scope } no tiene ninguna GPU del modelo { $model }; en «GPU», escriba solo un número, o un modelo de los que muestra la vista general
job-fit-no-shards = el trabajo no puede usar ningún nodo de { $text_scope } que comparta sus GPU; pida una GPU entera con --gpus=1, o pida a un administrador que defina gpu_shards en [[node]]
    .portal = el trabajo no puede usar ningún nodo de { $text_scope } que comparta sus GPU; ponga 1 en «GPU»
job-fit-shard-model = { $text_scope } no tiene ninguna GPU compartida del modelo { $model }; pida --gres={ $gres }
job-fit-shard-count = los fragmentos de un trabajo están en una sola GPU de cada nodo, y ninguna GPU de { $text_scope } tiene más de { $max }; pida menos, o pida GPU enteras con --gpus
job-fit-share-memory = ninguna GPU compartida de { $text_scope } tiene { $asked } de memoria; pida --gpu-memory={ $max } o menos, o pida GPU enteras con --gpus
    .portal = ninguna GPU compartida de { $text_scope } tiene { $asked } de memoria; ponga { $max } o menos en «Memoria de GPU», o pida GPU enteras
job-fit-gpu-memory = ninguna GPU de { $text_scope } tiene { $asked } de memoria; pida --gpu-memory={ $max } o menos
    .portal = ninguna GPU de { $text_scope } tiene { $asked } de memoria; ponga { $max } o menos en «Memoria de GPU»
job-shards-and-gpus = un trabajo recibe GPU enteras o fragmentos de una; pida solo una de las dos cosas
job-whole-gpu = aquí no se comparte ninguna GPU, así que --gpu-memory da al trabajo una GPU entera
job-over-gpu-share = usó { $used }M de memoria de GPU, y su parte de la GPU tiene { $share }M; pida más con --gpu-memory
    .portal = usó { $used }M de memoria de GPU, y su parte de la GPU tiene { $share }M; aumente «Memoria de GPU»
job-fit-node-gpus = ningún nodo de { $text_scope } tiene { $text_gpus }; pida { $max } o menos en cada nodo
job-fit-gpu-each-node = cada nodo necesita una de las GPU del trabajo; pida --gpus={ $min } o menos nodos
    .portal = cada nodo necesita una de las GPU del trabajo; ponga { $min } en «GPU» o pida menos nodos
job-fit-total-gpus = { $text_scope } no puede dar { $text_gpus } a este trabajo; pida --gpus={ $max } o menos
    .portal = { $text_scope } no puede dar { $text_gpus } a este trabajo; ponga { $max } o menos en «GPU»
job-fit-total-tasks = { $text_scope } no tiene sitio para { $text_tasks } de este tamaño; pida --ntasks={ $max } o menos
job-fit-nothing = ningún conjunto de nodos de { $text_scope } tiene todo lo que pide el trabajo; compárelo con `sinfo -Nl`
    .portal = ningún conjunto de nodos de { $text_scope } tiene todo lo que pide el trabajo; compárelo con los nodos de la vista general

## Why a job was stopped or went back to the queue

job-preempted-by = el trabajo { $id } necesitaba su sitio
job-requeued-by = { $user } lo devolvió a la cola
job-missed-deadline = no pudo empezar a tiempo de terminar antes de su --deadline
job-dependency-unmet = su dependencia ya no podía cumplirse
job-result-lost = su resultado se perdió al restaurar la base de datos; vea en su salida cómo terminó
node-let-go = el nodo soltó el trabajo
node-lost-track = un nodo perdió de vista el trabajo mientras se detenía, así que no se repite
node-set-down = { $user } marcó el nodo { $node } como caído: { $reason }
node-removed = el nodo { $node } se quitó de la configuración
node-revoked = { $user } revocó el nodo { $node }
node-silent = el nodo { $node } no respondió durante { $text_time }
node-out-of-contact = no había contacto con el nodo { $node }
node-restarted = el nodo { $node } se reinició mientras se ejecutaba el trabajo
node-records-lost = el nodo { $node } perdió sus registros mientras se ejecutaba el trabajo
node-stopping-stale-runs = se están deteniendo ejecuciones de trabajos que se dieron por perdidos
node-worker-died = el worker murió mientras iniciaba el trabajo
node-supervisor-killed = se mató el proceso que supervisaba el trabajo en su nodo
node-supervisor-silent = el proceso supervisor del trabajo { $id } no responde
node-unkillable = el trabajo { $id } tiene procesos que KILL no termina; vea `dmesg`
    .portal = el trabajo { $id } tiene procesos que KILL no termina; un administrador debe revisar el nodo
job-memory-kill = se mató { $text_process } por superar el límite de memoria de { $limit }
job-process = un proceso
job-process-of-step = { $text_process } del paso { $count }
job-more-memory = pida más con --mem
    .portal = use «Editar y reenviar» y aumente «Memoria»
job-process-limit = llegó a su límite de { $limit } procesos e hilos; inicie menos o pida más CPU
job-filled-disk = sus archivos ocupaban { $size } del disco del nodo, en el que solo quedaban { $free } libres
job-output-unread = su última salida se perdió, porque nadie la leyó a tiempo
job-directory-hung = su directorio de trabajo, o el de su entrada o salida, no respondió
node-directory-hung = un directorio que usan los trabajos de { $user } no responde

## Pilots

node-pilot-killed = el piloto { $id } fue terminado en Slurm, donde era el trabajo { $job }
node-pilot-gone = el piloto { $id } ya no está, porque { $text }
node-pilot-left = el piloto { $id } ya se había ido cuando se restauró la base de datos
node-pilot-no-backend = su partición ya no obtiene nodos de Slurm
node-pilot-silent = su nodo { $node } no respondió durante { $text_time }
node-pilot-no-worker = el worker de { $node } no respondió; debe estar conectado y ser tan reciente como el head
node-pilot-bad-answer = la respuesta del worker no tiene sentido
node-slurm-not-found = los sbatch, squeue y scancel de Slurm no están { $text_place }; defina `commands` en [partition.slurm]
node-slurm-on-path = en el PATH del worker
node-slurm-in-folder = en /{ $path }
node-slurm-failed = { $name } falló ({ $text_status })
node-slurm-silent =
    { $count ->
        [one] Slurm no respondió en { $count } segundo
       *[other] Slurm no respondió en { $count } segundos
    }
node-slurm-too-much = uno de los comandos de Slurm imprime demasiado
node-slurm-no-job = sbatch no nombra ningún trabajo: { $output }
node-slurm-helper = falló el auxiliar de los comandos de Slurm: { $text }

## Why a job could not start

job-cannot-run = no se puede ejecutar { $program }
job-cannot-enter-folder = no se puede entrar en la carpeta de trabajo { $path }
job-cannot-write-output = no se puede escribir el archivo de salida { $path }
job-cannot-read-input = no se puede leer el archivo de entrada { $path }
job-isolation-needs-root = --private-tmp y --no-network necesitan un worker que sea root
job-task-prolog-run = no se puede ejecutar el --task-prolog
job-task-prolog-failed = el --task-prolog falló con { $text_status }
job-task-prolog-output = el --task-prolog imprimió más de { $max } bytes
job-launcher-ranks = un lanzador necesita rangos
job-x11-display = no se puede abrir una pantalla X11
job-cpu-bind-outside = --cpu-bind no da a la tarea { $task } de este nodo ninguna de las CPU de su paso, que son { $cpus }; indique solo esas, o use threads o cores
job-pmix-disabled = el programa usa Open MPI, que necesita PMIx; quite --mpi
job-pmix-unavailable = Open MPI necesita PMIx, y en { $node } { $text }; use mpirun o pida a un administrador que instale libpmix
node-pmix-directory = no se puede crear un directorio para PMIx
node-pmix-start = no se puede iniciar el servidor PMIx
node-pmix-crashed = el servidor PMIx se ha caído
node-pmix-load = no se puede cargar libpmix
node-cannot-start-job = el nodo no puede iniciar el trabajo: { $text }
node-cannot-start-process = el nodo no puede iniciar un proceso { $role }: { $text }
node-spool-unwritable = el nodo no puede escribir en su spool: { $text }
node-spool-write = no se puede escribir en el spool
node-supervisor-start = no se puede iniciar un supervisor
node-fork = no se puede crear un proceso
node-helper-failed = ha fallado un auxiliar del worker: { $text }
node-prolog = el prolog del trabajo { $count } { $text }
node-epilog = el epilog del trabajo { $count } { $text }
node-health-check = el chequeo de salud { $text }
node-health-pending = su primer chequeo de salud no ha terminado
node-script-unrunnable = { $path } no se puede ejecutar
node-script-exited = terminó con el código { $code }
node-script-killed = fue terminado por { $text_status }
node-script-slow = tardó más de { $text_time }
node-account-lookup = no se puede consultar la cuenta { $name } ({ $text })
node-no-answer = no hay respuesta
node-account-failed = no se puede consultar la cuenta { $name }
node-account-timeout = la consulta de la cuenta no obtiene respuesta
node-no-account = este nodo no tiene una cuenta { $name } con el uid { $uid }
node-account-groups = no se pueden listar los grupos de la cuenta
node-not-root = el worker de este nodo no es root, así que solo ejecuta los trabajos de su propio usuario
node-keyring = no se puede crear un llavero
node-become = no se puede cambiar al usuario { $name }
node-parent-gone = el proceso padre ya no está
node-disk-full = el disco de { $path } está lleno; libere espacio
node-scratch-unmeasured = el espacio temporal no se ha medido
node-scratch-root = no se puede usar { $path } como espacio temporal
node-folder-not-owned = pertenece a otro usuario o no es una carpeta; elimínelo
node-scratch-directory = no se puede crear el directorio temporal { $path }
node-scratch-space = no se puede crear el espacio temporal del trabajo
node-scratch-allocate = no se pueden reservar { $size }: { $text }
node-scratch-loop = no se puede conectar un dispositivo loop
node-scratch-mkfs = mkfs.ext4 falló: { $output }
node-scratch-mount = no se puede montar
node-private-tmp = no se puede crear el /tmp del trabajo
node-private-shm = no se puede crear el /dev/shm del trabajo
node-namespace = no se puede crear un espacio de nombres { $name }
node-namespace-enter = no se puede entrar en los espacios de nombres del trabajo
node-isolate-mounts = no se pueden aislar los montajes del trabajo
node-loopback = no se puede activar el loopback del trabajo
node-cgroup-create = no se puede crear el cgroup { $path }
node-cgroup-write = no se puede escribir { $value } en { $path }
node-cgroup-devices = no se puede cargar un programa BPF para denegar dispositivos

## WebAssembly modules

job-compiler-start = no se puede iniciar el compilador
job-module-invalid = el módulo no es WebAssembly válido para turno: { $error }
job-compile-slow = el módulo tardó más de { $text_time } en compilarse; hágalo más pequeño
job-compile-memory = el módulo necesitó más de { $size } de memoria para compilarse; hágalo más pequeño
job-compiler-failed = el compilador del módulo falló ({ $text_status }): { $error }
node-module-cache-write = no se puede escribir en la caché de módulos del nodo
node-module-cache-gone = el módulo compilado ya no está en la caché del nodo; envíe el trabajo de nuevo
job-module-no-start = el módulo no tiene función _start; compílelo como comando WASI, con un main
job-component-not-command = el componente no es un wasi:cli/command
job-module-import = el módulo necesita algo que el WASI de turno no ofrece
job-guest-folder = un módulo no puede tener { $path } como carpeta de trabajo
job-guest-mount = no se puede montar la carpeta { $path }
job-guest-kernel-stream = la entrada y la salida de un módulo no pueden estar en /proc ni en /sys
job-guest-folder-stream = la entrada de un módulo no puede ser una carpeta; indique un archivo
job-guest-open-folder = no se puede abrir la carpeta { $path }
job-guest-folder-replaced = se reemplazó mientras el trabajo arrancaba; envíe el trabajo de nuevo
node-guest-no-sandbox = el nodo no puede crear el sandbox del proceso del módulo: { $error }
node-compiler-no-sandbox = el nodo no puede crear el sandbox del proceso del compilador: { $error }
job-guest-kernel-folder = lleva a { $path }, que los módulos no pueden ver; elija una carpeta suya
node-list-mounts = no se pueden listar los montajes
job-guest-hidden = las entradas ocultas de un directorio personal están cerradas al sandbox; use un archivo fuera de ellas
job-guest-linked-from-hidden = una entrada oculta de su directorio personal enlaza a ese lugar, así que está cerrado al sandbox; use otro
job-guest-state-folder = la carpeta de estado de turno está cerrada al sandbox; use una carpeta suya
job-guest-link-out = un enlace lleva fuera de la carpeta del trabajo, y puede haberlo creado un trabajo aislado; indique la ruta real
job-guest-trapped = un error detuvo el módulo: { $text }
job-guest-memory = el módulo se quedó sin memoria: tiene { $limit } y quería { $wanted }
job-guest-output = el módulo imprimió más del límite de { $limit }; escriba los resultados grandes en un archivo
job-guest-files = los archivos del módulo superaron el límite de { $limit }; escriba menos o pida a un administrador que suba max_files
job-guest-open-files = el módulo tiene más de { $max } archivos abiertos; cierre los que ya no use
job-guest-stripped = (el módulo no tiene símbolos; compílelo con -g para ver nombres y líneas)
job-runner-crashed = el ejecutor se cayó
job-launcher-gone = el lanzador ya no está: { $text }
node-mpi-load = no se puede cargar la biblioteca MPI de este nodo ({ $error }); { $text_advice }
node-mpi-abi = la biblioteca MPI de este nodo no tiene la ABI de MPICH; { $text_advice }
node-mpi-start = la biblioteca MPI de este nodo no arranca
node-mpi-advice = pida a un administrador que instale MPICH (Debian: libmpich12) o que defina mpi_library en [worker]

## Faults of GPUs

node-gpu-out = la GPU { $count } está fuera de servicio: { $text }
node-gpu-xid = Xid { $count }, { $text }
node-gpu-ecc = un error de memoria que ECC no pudo corregir
node-gpu-ecc-count = ECC no pudo corregir { $errors } de sus errores de memoria
node-gpu-double-bit = un error ECC de doble bit
node-gpu-retire = no se pudo retirar memoria defectuosa
node-gpu-nvlink = un error de NVLink
node-gpu-bus = se ha desconectado del bus
node-gpu-firmware = su firmware ha fallado
node-gpu-reset = necesita un reinicio
node-gpu-missing = el nodo no tiene esa GPU
node-gpu-vanished = ha desaparecido, y NVML ya no la encuentra
node-gpu-unreadable = NVML no puede describirla: { $error }
node-gpu-mig = está en modo MIG, que turno no admite; desactívelo con `nvidia-smi -mig 0`
    .portal = está en modo MIG, que turno no admite; un administrador debe desactivarlo en el nodo
node-gpu-not-found = está configurada, pero NVML encuentra { $found }; cambie `gpus` o quítelo
node-gpu-stray = { $text_process } la usa fuera de un trabajo
node-gpu-process = el proceso { $count }
node-gpu-user-process = el proceso { $pid } ({ $name }) de { $user }
node-nvml-pending = NVML aún no ha respondido
node-nvml-missing = no se puede cargar NVML ({ $error }); instale el controlador de NVIDIA
node-nvml-no-driver = el módulo del kernel de NVIDIA no está cargado; ejecute `modprobe nvidia` o recompílelo para este kernel
    .portal = el módulo del kernel de NVIDIA no está cargado; un administrador debe cargarlo o recompilarlo para este kernel
node-nvml-mismatch = NVML y el módulo del kernel cargado tienen versiones distintas, como tras actualizar el controlador; reinicie la máquina
node-nvml-broken = NVML { $text }; vea qué dicen `nvidia-smi` y `dmesg`
    .portal = NVML { $text }; un administrador debe revisar el nodo
node-nvml-fails = falla: { $error }
node-nvml-unasked = no se puede consultar: { $text }
node-nvml-silent = no responde
node-nvml-crashed = se ha caído

## A job's output

file-output-readers = ya está leyendo { $max } salidas; cierre alguna
file-output-too-many = está leyendo demasiadas salidas; cierre alguna
file-output-start-failed = el trabajo { $id } no pudo empezar: { $text }
file-output-none = el trabajo { $id } no tiene salida: { $text }
file-output-cancelled = se canceló antes de empezar
file-output-not-started = no ha empezado; sígalo para esperar
    .portal = no ha empezado; su página mostrará la salida cuando se ejecute
file-output-srun = el trabajo { $id } no tiene archivo de salida: su salida va a srun
file-output-imported = el trabajo { $id } se ejecutó en Slurm, que no registró el nombre de su archivo de salida
file-output-unreadable = no se puede leer la salida del trabajo, { $path }
file-output-device = la salida del trabajo va a { $path }, que no guarda nada
file-output-changed = { $path } cambió después de que terminó el trabajo, así que solo su propietario puede leerlo
file-reader-start = no se puede iniciar un lector: { $text }
node-lost = se perdió el nodo
node-read-failed = el nodo no pudo seguir leyendo
node-stopped-answering = el worker de { $node } dejó de responder
node-stopped-answering-retry = el worker de { $node } dejó de responder; inténtelo de nuevo
node-not-connected = el worker de { $node } no está conectado; inténtelo de nuevo cuando vuelva

## Uploads and downloads

file-transfers = tiene { $max } transferencias abiertas; deje que termine alguna
file-job-not-started = el trabajo { $id } no tiene archivos: no ha empezado
file-no-such-node = ningún nodo { $name } acepta sus trabajos; `turno nodes` muestra los nodos
    .portal = ningún nodo { $name } acepta sus trabajos; la vista general muestra los nodos
file-no-node = no hay ningún nodo conectado para guardar archivos; inténtelo más tarde
file-folder-in-use = el trabajo { $id } usa esta carpeta; deje que termine o cancélelo
file-upload-busy = hay otra subida suya en curso; deje que termine
file-no-such-upload = no tiene ninguna subida { $id }; `turno uploads` las muestra
    .portal = no tiene ninguna subida { $id }; «Uso y límites» las muestra
file-too-many-uploads = un usuario tiene como máximo { $max } subidas; elimine alguna con `turno uploads`
    .portal = un usuario tiene como máximo { $max } subidas; elimine alguna en «Uso y límites»
file-upload-too-large = una subida admite como máximo { $size } y { $max } archivos; divídala o empaquete los archivos pequeños
file-no-room = no hay sitio para { $text_files } ({ $text_size })
file-no-upload-place = { $text }; pida a un administrador un lugar para las subidas
file-upload-incomplete = la subida no llegó completa: { $text }
file-stalled = se quedó parada
file-connection-broke = se cortó la conexión
file-head-stopping = el head se está deteniendo; inténtelo de nuevo
file-helper-start = no se puede iniciar el auxiliar de archivos: { $text }; avise a un administrador
file-query = la consulta solo admite path=
file-query-one = indique un solo archivo, como en ?path=data/input.txt
    .portal = elija un archivo en la página del trabajo
file-cannot = no se puede { $text_action }: { $text }
file-action-make-folder = crear la carpeta { $path }
file-action-make-link = crear el enlace { $path }
file-action-delete = eliminar por completo { $path }
file-action-open-directory = abrir el directorio del trabajo, { $path }
file-cannot-read = no se puede leer { $path }
file-cannot-write = no se puede escribir { $path }
file-cannot-open = no se puede abrir { $path }
file-cannot-enter = no se puede entrar en { $path }
file-cannot-list = no se puede listar { $path }
file-cannot-make = no se puede crear { $path }
file-cannot-measure = no se puede medir { $path }
file-cannot-send = no se pueden enviar los archivos: { $text }
file-link-leads-out = un enlace lleva fuera de la carpeta
file-outside = { $path } no está dentro de la carpeta; escriba una ruta que no empiece por / ni contenga ..
file-path-too-long = { $path } supera el límite de { $size } o { $max } partes; acorte la ruta
file-path-empty = la ruta está vacía; indique el nombre del archivo
file-is-folder = { $path } es una carpeta; descárguela como archivo comprimido
    .portal = { $path } es una carpeta; use «Descargar todo» en la página del trabajo
file-special = { $path } es una tubería, un socket o un dispositivo, así que no tiene contenido que enviar
file-shrank = { $path } se redujo mientras se enviaba
file-too-many-files = tiene más de { $max } archivos; descárguelos por partes
file-archive-entries = un archivo tar tiene como máximo { $max } entradas
file-hard-link = { $path } es un enlace duro; cree el archivo tar con --hard-dereference
file-odd-entry = { $path } no es un archivo, una carpeta ni un enlace; quítelo
file-not-kept = { $path } no llegó completo, y no se guarda ({ $text }); inténtelo de nuevo
file-unsafe-link = { $path } es un enlace que puede llevar fuera de la carpeta; ponga el propio archivo en su lugar
file-exists = { $path } ya existe y no es una carpeta; muévalo o elija otro lugar
file-folder-exists = { $path } ya es una carpeta; muévala o elija otro lugar
file-bad-archive = esto no es un archivo tar completo y sin comprimir: { $text }
file-archive-header = una cabecera es demasiado larga
file-archive-short = está truncado
file-archive-trailing = hay más datos tras su final

## Partitions, parts of nodes and more time

job-partition-groups = { $name } es solo para los grupos Unix { $names }; consulte a un administrador
job-partition-accounts = { $name } es solo para las cuentas { $names }; indique una con --account
job-partition-denied-account = { $name } no es para la cuenta del trabajo; indique otra con --account
job-partition-qos = { $name } es solo para las QOS { $names }; indique una con --qos
job-partition-denied-qos = { $name } no es para la QOS { $qos }; indique otra con --qos
job-partition-node-limit = el límite de nodos de { $name } es { $max } y el trabajo necesita más; pida menos
job-partition-closed = el equipo ha cerrado { $names } a trabajos nuevos; elija otra partición o inténtelo más tarde
job-reserved-part = la reserva { $name } tiene cpu={ $cpus },mem={ $memory },gres/gpu={ $gpus } en un nodo; no pida más
job-into-maintenance = el trabajo { $job } puede llegar ahora al mantenimiento { $name }, que empieza el { $start }
job-into-reservation = el trabajo { $job } puede llegar ahora a la reserva { $name }, que empieza el { $start }
job-time-not-running = el trabajo { $job } no se está ejecutando, así que no puede recibir más tiempo
job-time-stopping = el trabajo { $job } se está deteniendo
job-time-unlimited = el trabajo { $job } no tiene límite de tiempo
job-time-too-long = es más de lo que puede durar cualquier trabajo; pida menos
job-time-maintenance = el trabajo llegaría al mantenimiento del { $start }; puede tener como mucho { $time } más
job-time-owner = solo el dueño de un trabajo puede pedir más tiempo para él
job-time-one-task = el tiempo adicional es para una tarea de un array; indíquela como 12_3
job-time-amount = diga cuánto tiempo más necesita el trabajo
job-time-already = el trabajo { $job } ya tiene el límite de tiempo { $time }
job-time-only = una petición de más tiempo indica un trabajo y no pide nada más
job-time-or-exception = conceda lo que pide el ticket: más tiempo o una excepción
job-time-permission = solo un administrador puede conceder más tiempo, o alguien de soporte que no lo haya pedido

## Texts of the system and of libraries

os-not-permitted = operación no permitida (error 1 del sistema)
os-not-found = no existe el archivo o la carpeta (error 2 del sistema)
os-io = error de entrada/salida (error 5 del sistema)
os-arguments = la lista de argumentos es demasiado larga (error 7 del sistema)
os-exec-format = formato de ejecutable no válido (error 8 del sistema)
os-again = recurso no disponible por ahora (error 11 del sistema)
os-memory = no se puede reservar memoria (error 12 del sistema)
os-denied = permiso denegado (error 13 del sistema)
os-busy = dispositivo o recurso ocupado (error 16 del sistema)
os-exists = el archivo ya existe (error 17 del sistema)
os-not-directory = no es una carpeta (error 20 del sistema)
os-is-directory = es una carpeta (error 21 del sistema)
os-invalid = argumento no válido (error 22 del sistema)
os-open-files = demasiados archivos abiertos (error 24 del sistema)
os-text-busy = el ejecutable está en uso (error 26 del sistema)
os-file-too-large = archivo demasiado grande (error 27 del sistema)
os-disk-full = no queda espacio en el disco (error 28 del sistema)
os-disk-full-bare = no queda espacio en el disco
os-read-only = sistema de archivos de solo lectura (error 30 del sistema)
os-broken-pipe = el otro extremo cerró la conexión (error 32 del sistema)
os-name-too-long = nombre de archivo demasiado largo (error 36 del sistema)
os-not-empty = la carpeta no está vacía (error 39 del sistema)
os-link-loop = demasiados niveles de enlaces simbólicos (error 40 del sistema)
os-reset = el otro extremo cortó la conexión (error 104 del sistema)
os-timed-out = se agotó el tiempo de la conexión (error 110 del sistema)
os-refused = conexión rechazada (error 111 del sistema)
os-no-route = no hay ruta hasta la máquina (error 113 del sistema)
os-stale = referencia de archivo obsoleta (error 116 del sistema)
os-quota = se superó la cuota de disco (error 122 del sistema)
os-quota-musl = se superó la cuota de disco (error 122 del sistema)
os-exit-status = el código de salida { $count }
os-signal = la señal { $count } ({ $name })
os-deadline = se agotó el tiempo de espera
os-unexpected-end = fin de archivo inesperado
os-trap-unreachable = trap de wasm: se ejecutó la instrucción `unreachable`
os-trap-bounds = trap de wasm: acceso a memoria fuera de los límites
os-trap-stack = trap de wasm: se agotó la pila de llamadas
os-trap-division = trap de wasm: división entera por cero
os-trap-overflow = trap de wasm: desbordamiento de entero
