# Refusals, warnings and causes about people, rules, tickets and the portal.

## Frames of violations

rule-violation = { $text }. { $message } (norma { $rule })
rule-violation-article = { $text }. { $message } (norma { $rule }, artículo { $article })
rule-limit = { $text } (límite { $limit })
    .portal = { $text }

## Amounts and the names of limits

# This has no value, so it matches no text. Other messages insert it.
rule-limit-name =
    .words =
        { $limit ->
            [job_cpus] CPU por trabajo
            [job_gpus] GPU por trabajo
            [job_memory] Memoria por trabajo
            [job_nodes] Nodos por trabajo
            [job_time] Tiempo por trabajo
            [running_jobs] Trabajos a la vez
            [running_cpus] CPU a la vez
            [running_gpus] GPU a la vez
            [running_memory] Memoria a la vez
            [queued] Trabajos en cola
            [cpu_hours] Horas de CPU
            [gpu_hours] Horas de GPU
            [disk_space] Espacio en disco
            [disk_files] Archivos en disco
            [signature] Firma
           *[other] { $limit }
        }
rule-amount = { $limit } = { $text }
    .portal = { rule-limit-name.words } = { $text }
rule-amounts = { $limit } = { $text }, { $text_more }
    .portal = { rule-limit-name.words } = { $text }, { $text_more }
rule-amount-memory = { $size } de memoria
rule-amount-disk = { $size } de espacio en disco
rule-amount-cpu-hours =
    { $count ->
        [one] { $count } hora de CPU
       *[other] { $count } horas de CPU
    }
rule-amount-gpu-hours =
    { $count ->
        [one] { $count } hora de GPU
       *[other] { $count } horas de GPU
    }
rule-amount-whole-nodes = { $text } al tomar nodos enteros con --exclusive
rule-amount-whole-cores = { $text } al tomar todos los hilos de sus núcleos
rule-write-size = escriba un tamaño con su unidad, como "64G"
rule-write-time = escriba un tiempo con su unidad, como "12h" o "2d"
rule-write-count = escriba un número entero a partir de 0

## Limits

rule-own-limit = el límite
rule-shared-limit = el límite compartido
rule-no-time-limit = el trabajo no tiene límite de tiempo; indique uno con --time
    .portal = el trabajo no tiene límite de tiempo; rellene «Límite de tiempo»
rule-job-time = el trabajo pide un tiempo de { $asked }; pida --time={ $max } o menos
    .portal = el trabajo pide un tiempo de { $asked }; ponga { $max } o menos en «Límite de tiempo»
rule-no-jobs = aquí no puede ejecutarse ningún trabajo; pida una excepción al equipo
rule-job-hours =
    el trabajo podría consumir { $text_asked }, y el límite es de { $text_max } por { $period ->
        [day] día
        [week] semana
        [year] año
       *[month] mes
    }; pida menos tiempo
rule-job-size = el trabajo pide { $text_asked }, y el límite es de { $text_max }; pida menos
rule-job-at-once = el trabajo pide { $text_asked }, y { $text_limit } es de { $text_max } a la vez; pida menos
rule-hours-used =
    podría consumir { $text_asked }, y el límite de { $period ->
        [day] hoy
        [week] esta semana
        [year] este año
       *[month] este mes
    } es de { $text_max }, con { $text_used } ya en consumo o en reserva para trabajos en ejecución; empezará cuando alcancen, o antes con un límite de tiempo menor
rule-in-use = { $text_limit } es de { $text_max } a la vez, con { $text_used } en uso; empezará cuando terminen suficientes trabajos
rule-queue-full = { $text_limit } de trabajos o tareas en cola es { $max }; ya hay { $waiting } y usted pide { $asked } más; envíe menos, o más tarde
rule-partition-closed = usted no tiene acceso a la partición { $partition }; use --partition={ $name }
    .portal = usted no tiene acceso a la partición { $partition }; elija { $name } en «Partición»
rule-partition-closed-two = usted no tiene acceso a la partición { $partition }; use --partition={ $name } o { $other }
    .portal = usted no tiene acceso a la partición { $partition }; elija { $name } o { $other } en «Partición»
rule-partition-closed-three = usted no tiene acceso a la partición { $partition }; use --partition={ $name }, { $second } o { $other }
    .portal = usted no tiene acceso a la partición { $partition }; elija { $name }, { $second } o { $other } en «Partición»
rule-disk-used = el uso es de { $text_used }, y el límite es de { $text_max }; borre archivos y ejecute `turno user measure`
    .portal = el uso es de { $text_used }, y el límite es de { $text_max }; borre archivos y use «Medir ahora» en «Uso y límites»
rule-disk-upload = la subida tiene al menos { $text_files } ({ $text_size }), y su límite de { $text_max } deja { $text_left }; suba menos, o haga sitio con `turno uploads`, o borre archivos y ejecute `turno user measure`
    .portal = la subida tiene al menos { $text_files } ({ $text_size }), y su límite de { $text_max } deja { $text_left }; suba menos, o vaya a «Uso y límites» para eliminar subidas antiguas, o para usar «Medir ahora» después de borrar archivos

## Other rules about jobs

rule-mail-address = { $address } no es su dirección; quite --mail-user
rule-mail-domain = { $text }, o use una de { $text_domain }
rule-idle-gpu = una GPU del trabajo lleva { $time } inactiva
rule-idle-gpu-last = { $text }, y el trabajo se cancelará si sigue así { $time } más
rule-native-code = ejecuta código nativo
rule-owner-suspended = se suspendió el acceso de su dueño
rule-owner-revoked = se revocó el acceso de su dueño

## Signatures and cases

rule-signature = { $text_place }: hay una coincidencia con la firma { $id } ({ $words })
rule-signature-program = { $text_place }, que ejecuta { $program }, coincide con la firma { $id } ({ $words })
rule-signature-line = la línea { $count } del script
rule-signature-process = el comando de un proceso
rule-signature-file = el archivo de un programa en ejecución
rule-signature-exempt = { $text }; si es un trabajo legítimo, pida al equipo que lo exima
rule-no-case = no existe el caso { $id }; `turno case list` los muestra
    .portal = no existe el caso { $id }; están en «Casos de infracción»
rule-case-closed = { $name } ya cerró el caso { $id }

## What the rules require of a person

rule-access-ended =
    el acceso de { $name } está { $text_state ->
        [revoked] revocado
        [suspended] suspendido
       *[other] { $text_state }
    }; `turno user show` dice por qué, y el equipo atiende las apelaciones
    .portal =
        el acceso de { $name } está { $text_state ->
            [revoked] revocado
            [suspended] suspendido
           *[other] { $text_state }
        }; el motivo está en «Ajustes», y el equipo atiende las apelaciones
rule-suspended-until = suspendido hasta { $until }
rule-access-expired = el acceso de { $name } caducó el { $time }; pida a un administrador que lo prorrogue
rule-other-uid = { $name } se registró con otro uid; pida a un administrador que ejecute `turno user set { $same_name }`
    .portal = { $name } se registró con otro uid; pida a un administrador que vuelva a guardar su ficha en «Personas»
rule-not-approved = su solicitud de acceso aún no está aprobada
rule-not-registered = usted no tiene registro; solicite acceso con `turno user request`
    .portal = usted no tiene registro; solicite acceso primero
rule-no-purpose = usted no tiene una finalidad registrada; indique la suya a un administrador
rule-no-sponsor = usted no tiene un responsable activo; pida a un administrador que registre uno
rule-rules-changed = las normas han cambiado desde que las aceptó; ejecute `turno rules accept`
    .portal = las normas han cambiado desde que las aceptó; léalas y acéptelas de nuevo
rule-rules-not-accepted = usted no ha aceptado las normas; ejecute `turno rules accept`
    .portal = usted no ha aceptado las normas; léalas y acéptelas primero
rule-rules-outdated = estas no son las normas en vigor; léalas de nuevo
rule-needs-purpose = diga para qué es (--purpose)
    .portal = rellene «Finalidad»
rule-needs-sponsor = indique la cuenta de su responsable (--sponsor)
    .portal = escriba el nombre de usuario de su responsable en «Responsable»

## The policy

rule-policy-stays = { $text }; la política en vigor se mantiene
rule-policy-folder = no se puede leer la carpeta de la política { $path }
rule-policy-unknown-name =
    la norma { $rule } nombra { $kind ->
        [partition] la partición
        [account] la cuenta
       *[QOS] la QOS
    } { $name }, que no existe en este clúster
rule-policy-unknown-profile = algunos usuarios tienen el perfil { $profile }, que no está en la política; reciben su default_profile, si lo hay

## Exceptions and sanctions

rule-unknown = no existe la norma { $rule }; `turno policy show` las muestra
    .portal = no existe la norma { $rule }; están en «Política»
rule-exception-end = debe terminar en el futuro, y antes de diez años
rule-exception-profile = la norma { $rule } no se aplica al perfil de { $name }; `turno user show { $same_name }` indica las que sí
    .portal = la norma { $rule } no se aplica al perfil de { $name }; su página en «Personas» indica las que sí
rule-exception-limit = la norma { $rule } no tiene el límite { $limit }; `turno policy show` muestra los suyos
    .portal = la norma { $rule } no tiene el límite «{ rule-limit-name.words }»; los suyos están en «Política»
rule-exception-signature = la norma { $rule } no tiene esa firma; `turno case list` muestra las detectadas
    .portal = la norma { $rule } no tiene esa firma; las detectadas están en «Casos de infracción»
rule-whole = toda la norma
rule-exception-lower = { $name } ya tiene una excepción para { $text } hasta { $until }, y esta la acortaría o la reduciría; cierre el ticket, o termine antes esa excepción
rule-exception-unknown = { $name } no tiene esa excepción a esa norma; `turno exception list` las muestra
    .portal = { $name } no tiene esa excepción a esa norma; están en «Excepciones en vigor»
rule-exception-lifted = toda la norma { $rule } está levantada, así que los límites concedidos no se aplican; `turno exception end { $name } { $same_rule } --only whole` pone fin a eso
    .portal = toda la norma { $rule } está levantada, así que los límites concedidos no se aplican; termine esa excepción en «Excepciones en vigor»
rule-exception-overruled = la excepción concede { $text_granted } en la norma { $rule }, pero la norma { $other } aún tiene { $limit } en { $text_max }; también necesita una excepción
    .portal = la excepción concede { $text_granted } en la norma { $rule }, pero la norma { $other } aún tiene «{ rule-limit-name.words }» en { $text_max }; también necesita una excepción
rule-sanction-revoked = el acceso de { $name } está revocado; restablézcalo primero
rule-sanction-end = solo una suspensión tiene fecha de fin; quítela
rule-sanction-none = el acceso de { $name } no está suspendido ni revocado

## Permissions

permission-read-job = solo el dueño de un trabajo, un administrador, el equipo de soporte o el responsable de su clase pueden verlo
permission-cancel-job = solo el dueño de un trabajo o un administrador pueden cancelarlo o enviarle una señal
permission-change-job = solo el dueño de un trabajo o un administrador pueden cambiarlo
permission-rerun-job = solo el dueño de un trabajo puede ejecutarlo de nuevo
permission-job-step = solo el dueño de un trabajo puede ejecutar un paso en él o conectarse a él
permission-contained = un trabajo confinado no puede hacer esto; hágalo desde fuera del trabajo
permission-contained-job = un trabajo confinado solo alcanza los trabajos confinados de su dueño con la misma imagen y los mismos montajes, y sin más red; hágalo desde fuera del trabajo
permission-contained-step = un trabajo confinado solo inicia pasos en sí mismo y en los trabajos que ha enviado
permission-job-files = solo el dueño de un trabajo puede listar o descargar sus archivos
permission-release-job = un administrador retiene este trabajo, y solo un administrador puede liberarlo
permission-raise-time = solo un administrador puede subir el límite de tiempo de un trabajo en ejecución
permission-suspend-job = solo un administrador puede suspender o reanudar un trabajo; `scancel --full --signal=STOP` pausa uno suyo
    .portal = solo un administrador puede suspender o reanudar un trabajo
permission-nice = solo un administrador puede dar un nice negativo; use 0 o más
permission-other-users = esto es para otros usuarios
permission-report = solo un administrador o un auditor pueden obtener un informe sobre otros usuarios
permission-nodes = solo un administrador puede gestionar los nodos
permission-add-machine = solo un administrador puede añadir una máquina, en el head y como root o el usuario del head
permission-doctor = solo un administrador puede comprobar la base de datos y el correo del head
permission-tokens = solo un administrador puede gestionar los tokens de otro usuario
permission-links = los enlaces se crean en el head o en un nodo de acceso; ejecute allí `turno login`, o entre por correo
permission-see-person = solo la persona, su responsable y el equipo pueden ver esto
permission-someone-else = solo un administrador puede hacer esto por otra persona
permission-sponsor = solo el responsable o un administrador pueden hacer esto, en el head o con un token
    .portal = solo el responsable o un administrador pueden hacer esto
permission-people = solo un administrador puede gestionar las personas, sus excepciones y las cuentas; pídalo en un ticket
permission-reload-policy = solo un administrador puede recargar la política
permission-try-policy = solo un administrador o un auditor pueden probar una política con el historial
permission-try-signatures = las firmas nuevas buscan en los scripts de otras personas, así que solo un administrador puede probarlas
permission-see-cases = solo el equipo puede ver los casos
permission-close-case = solo puede cerrar un caso un administrador, o alguien de soporte a quien no afecte
permission-audit = solo un administrador o un auditor pueden leer el registro de auditoría
permission-see-ticket = solo el solicitante, quienes están en copia y el equipo pueden ver un ticket
permission-ticket-people = solo el solicitante y el equipo pueden cambiar quién está en un ticket
permission-notes = las notas son para el equipo, y no para el solicitante de un ticket
permission-support = solo el equipo de soporte y los administradores pueden hacer esto, en el head o con un token
    .portal = solo el equipo de soporte y los administradores pueden hacer esto
permission-failed-mail = solo un administrador puede reintentar o descartar correos
permission-other-tokens = solo un administrador que sea root o el usuario del head puede crear tokens de otro usuario
permission-token-roles = sus tokens llevan sus roles, así que créelos en el head
permission-confirm-address = solo el dueño de la cuenta, root o el usuario del head pueden confirmar una dirección que da acceso a ella

## Signing in, and tokens

sign-in-account-lookup = el head no puede consultar su cuenta (uid { $uid }); inténtelo de nuevo o avise a un administrador
sign-in-uid-differs = el uid { $uid } es en { $text_machine } una cuenta distinta de la del head ({ $name }); pida a un administrador que las haga coincidir
sign-in-standby = el head de reserva
sign-in-account-gone = la cuenta Unix de esta sesión ya no existe; entre de nuevo
sign-in-no-token = { $text }; `turno token create` en el clúster da uno
    .portal = { $text }; cree uno en «Ajustes»
sign-in-send-token = envíe un token, como Authorization: Bearer TOKEN
sign-in-bad-token = el token es desconocido, ha caducado o está revocado
sign-in-node-port = este puerto es para los nodos; la API está en el `listen` del head
sign-in-device-unknown = ninguna máquina espera con este código; compruébelo, o ejecute `turno login` de nuevo
sign-in-device-too-many = demasiadas máquinas esperan para entrar; inténtelo de nuevo en unos minutos
sign-in-device-refused = el código fue rechazado o ha caducado; ejecute `turno login` de nuevo
sign-in-no-portal = este head no ofrece el portal en este momento
sign-in-unknown = usted no tiene esa sesión; puede que haya terminado
sign-in-no-mail = este clúster no envía enlaces por correo; ejecute `turno login` en él
sign-in-link-used = este enlace ya se usó, o tiene más de { $minutes } minutos; pida otro
sign-in-no-unix-account = no existe la cuenta Unix { $name }
sign-in-token-name = el nombre del token
sign-in-token-time = un token dura entre un segundo y diez años
sign-in-too-many-tokens = un usuario tiene como máximo { $max } tokens; revoque alguno con `turno token revoke`
    .portal = un usuario tiene como máximo { $max } tokens; revoque alguno en «Ajustes»
sign-in-token-unknown = ese token no existe; `turno token list` muestra sus ids
    .portal = ese token no existe; puede que ya esté revocado

## Requests to the head

request-too-many-open = usted tiene { $max } peticiones abiertas; deje que terminen algunas
request-too-many-connections = hay demasiadas conexiones abiertas; cierre algunas
request-too-many-attempts =
    hubo demasiados intentos; inténtelo de nuevo en { $count ->
        [one] { $count } segundo
       *[other] { $count } segundos
    }
request-no-database = el head no puede usar su base de datos en este momento; inténtelo de nuevo, y avise a un administrador si continúa
request-standby = este head está de reserva para otro, o no alcanza su base de datos; inténtelo de nuevo, o pruebe con el otro head
request-late = { $text } no responde a tiempo; vea el registro del head
request-scheduler = el planificador
request-database = la base de datos
request-bad-id = { $value } no es un id; un id es un número entero
request-bad-address = la dirección no es UTF-8 válido; compruébela
request-bad-parameter = un parámetro es incorrecto
request-whole-number = indique un número entero
request-smaller-number = indique un número menor
request-no-route = no existe la ruta { $path }; { $list } las muestra
request-bad-method = esta ruta no admite { $method }

## People's records

person-what-full-name = el nombre completo
person-what-purpose = la finalidad
person-what-address = la dirección
person-what-sponsor = el responsable
person-what-profile = el perfil
person-what-language = el idioma
person-what-identity = una identidad
person-what-account = una cuenta
person-what-reason = el motivo
person-what-title = el título
person-what-link = el enlace
person-bad-name = { $value } no es un nombre de usuario; escriba el nombre de la cuenta Unix
person-needs-reason = indique un motivo, que irá al registro de auditoría
person-bad-address = { $value } no es una dirección de correo; escriba una como name@example.org
person-bad-language = { $value } no es un idioma; escriba un código como en, pt, es o fr
person-bad-date = { $value } no es una fecha; escríbala como 2030-12-31
person-unknown-choice =
    no existe { $kind ->
        [profile] el perfil
        [account] la cuenta
       *[other] { $kind }
    } { $name }; elija entre { $names }
person-no-choices =
    { $kind ->
        [profile] no existe el perfil { $name }, ni ningún otro; quítelo
       *[account] no existe la cuenta { $name }, ni ninguna otra; quítela
    }
person-too-many-items =
    una persona tiene como máximo { $max } { $items ->
        [exceptions] excepciones
        [sanctions] sanciones
        [publications] publicaciones
       *[other] { $items }
    }
person-too-many-accounts = una persona tiene como máximo { $max } identidades, y otras tantas cuentas
person-too-many-identities = una persona tiene como máximo { $max } identidades; consulte a un administrador
person-shared-identity = { $identity } pertenecería a { $first } y a { $second }; quítela a una de esas personas
person-own-sponsor = { $name } no puede ser su propio responsable
person-not-a-sponsor = { $sponsor } no puede ser responsable de { $name }; indique la cuenta de un usuario activo con el rol de responsable
person-too-many = un clúster tiene como máximo { $max } usuarios
person-unknown = no existe el usuario { $name }; `turno user list` los muestra
    .portal = no existe el usuario { $name }; están en «Personas»
person-changed = la ficha de { $name } ha cambiado desde que se mostró; léala de nuevo y repita esto
person-needs-name = cada persona necesita un nombre
person-listed-twice = { $name } aparece dos veces; deje una
person-keeps-name = una persona conserva el nombre de su cuenta Unix; quite "name"
    .portal = una persona conserva el nombre de su cuenta Unix; no se puede cambiar
person-link-unregistered = solo los usuarios registrados pueden vincular un inicio de sesión; solicite acceso primero
person-registered = { $name } ya tiene registro; elija otro nombre, o cambie a esa persona con `turno user set { $same_name }`
    .portal = { $name } ya tiene registro; elija otro nombre, o cambie a esa persona en «Personas»
person-no-unix-account = { $name } aún no tiene cuenta Unix
person-last-day-past = el último día de { $name } ya pasó
person-other-uid = { $name } tiene un uid distinto del anterior; si es la misma persona, ejecute antes `turno user set { $same_name }`
    .portal = { $name } tiene un uid distinto del anterior; si es la misma persona, vuelva a guardar antes su ficha en «Personas»
person-roles-wait = el perfil y los roles de { $name } solo cuentan cuando un administrador apruebe o añada a esa persona
person-check-address = la cuenta Unix { $name } existe, y { $address } pide entrar en ella; compruebe que es suya
person-address-unconfirmed = { $address } no da acceso como { $name } hasta que { $same_name } o root ejecute `turno user confirm-address { $same_address } --user { $user }` en el clúster
    .portal = { $address } no da acceso como { $name } hasta que { $same_name } o root use «Confirmar la dirección»
person-address-early = { $name } aún no tiene registro; confirme la dirección después de la aprobación
person-address-unknown = { $address } no es una dirección de { $name }; `turno user show { $same_name }` las muestra
    .portal = { $address } no es una dirección de { $name }; abra la página de nuevo para verlas
person-publication-changed = esa publicación se cambió o se quitó desde que se mostró; lea la lista de nuevo
person-publication-title = indique su título
person-publication-year = { $year } no puede ser el año de una publicación; indique uno entre { $first } y { $last }

## Requests for access

access-bad-name = el nombre de una cuenta empieza por una letra y tiene hasta 32 caracteres: de la a a la z, dígitos, -, _ y .
access-asked-already = usted ya ha solicitado la cuenta { $name }; escriba al equipo
access-name-taken = el nombre { $name } ya está en uso; elija otro o, si es suyo, ejecute `turno login` en el clúster
access-too-many = demasiadas solicitudes esperan respuesta; escriba al equipo
access-address-waits = ya hay una solicitud pendiente con la dirección { $address }; entre con un enlace por correo para verla
access-address-known = la dirección { $address } ya tiene una cuenta aquí; entre en ella, o escriba al equipo
access-no-request = no hay ninguna solicitud pendiente con ese nombre; `turno user list` las muestra
    .portal = no hay ninguna solicitud pendiente con ese nombre; están en «Personas»
access-none-of-yours = usted no tiene ninguna solicitud de acceso; envíe una primero
access-admin-fields = los roles, las cuotas, las cuentas, las identidades y la caducidad los fija un administrador; quítelos
access-nothing-to-request =
    { $name } { $standing ->
        [suspended] tiene el acceso suspendido
        [revoked] tiene el acceso revocado
        [expired] tiene el acceso caducado
       *[registered] ya tiene registro
    }, así que no hay nada que solicitar; consulte a un administrador
access-in-person = { $name } ya consta aquí, y debe solicitarlo en persona con `turno user request`
    .portal = { $name } ya consta aquí, y debe solicitarlo en persona en «Solicitar acceso»
access-request-waits = hay una solicitud pendiente de { $name }; respóndala antes con `turno user approve { $same_name }` o `decline`
    .portal = hay una solicitud pendiente de { $name }; respóndala antes en «Personas»
access-declined-before = antes se rechazó una solicitud de { $name }
access-renamed = la solicitud es ahora para { $name }
access-last-day-past = el último día ya pasó; indique uno posterior con --expires
    .portal = el último día ya pasó; indique uno posterior en «Último día»
access-not-confirmed = { $sponsor } no la ha confirmado; espere, o ejecute `turno user confirm { $name }` en su lugar
    .portal = { $sponsor } no la ha confirmado; espere, o use «Confirmar» en su lugar
access-check-addresses = la cuenta Unix { $name } existe, y { $giver } pide entrar en ella con una dirección; si es la de su dueño, marque la casilla en el portal o apruebe con { $options }
    .portal = la cuenta Unix { $name } existe, y { $giver } pide entrar en ella con una dirección; si es la de su dueño, marque la casilla que lo indica
access-directory = { $text }; compruebe el servidor de directorio e inténtelo de nuevo
access-system-account = { $name } es una cuenta del sistema; rechace esta solicitud
access-no-unix-account = no existe la cuenta Unix { $name }; créela, o defina `create_account` en la configuración
access-create-failed = { $program } { $text }; corríjalo y vuelva a intentarlo
access-create-no-account = terminó bien, pero el head no ve esa cuenta
access-create-status = falló ({ $text_status }): { $output }
access-create-unfinished = no se puede ejecutar hasta el final: { $text }

## Importing people

import-line = línea { $count }: { $text }
import-not-csv = esto es una hoja de cálculo en su propio formato; guárdela como CSV
import-no-header = ninguna fila nombra las columnas; añada una como user,full name,email
import-two-columns = dos columnas dan el campo { $column }; elimine una
import-no-rows = ninguna fila sigue a los nombres de las columnas de la línea { $line }
import-mixed-dates = la línea { $line } tiene { $date } y la línea { $other_line } tiene { $other_date }; escriba todas las fechas igual, mejor como 2030-12-31
import-ambiguous-date = { $date } puede empezar por el día o por el mes; indique cuál con --dates dmy o --dates mdy
    .portal = { $date } puede empezar por el día o por el mes; indique cuál en «Orden de las fechas»
import-too-many-cells = la línea { $line } tiene más celdas que columnas; ponga entre comillas el texto que lleve { $delimiter }
import-no-name = la línea { $line } no tiene nombre de usuario; rellénelo, o elimine la fila
import-totals = la línea { $line } parece una fila de totales; elimínela
import-heading = la línea { $line } solo tiene { $name }, que no es una cuenta Unix; elimínela si es un encabezado, o rellene otra columna
import-name-twice = { $name } está en las líneas { $first } y { $second }; deje una
import-unused-column = la columna { $title } no se usa
import-formula = { $value } es un error de la hoja de cálculo; corrija su fórmula
import-shares = { $value } no es un número entero de cuotas
import-role = { $value } no está entre user, sponsor, support, auditor y admin

## Accounts

account-bad-name = dé a la cuenta un nombre de hasta 64 letras, dígitos, -, _ y ., que no sea { $root }
account-configured = la configuración define la cuenta { $name }; cámbiela allí
account-no-parent = no existe la cuenta { $name }; añádala primero
account-cycle = { $name } no puede estar debajo de sí misma; elija otra cuenta superior
account-too-deep = las cuentas tienen como máximo { $max } niveles
account-too-many = puede haber como máximo { $max } cuentas
account-unknown = no existe la cuenta { $name }; `turno account list` las muestra
    .portal = no existe la cuenta { $name }; están en «Cuentas»
account-not-empty = { $member } sigue en la cuenta { $name }; vacíela primero

## Managing nodes and reservations

manage-name-nodes = indique entre 1 y { $max } nodos
manage-needs-reason = indique un motivo, que verán los usuarios, como Reason="disco nuevo"
    .portal = rellene «Motivo», que verán los usuarios
reservation-keeps-name = una reserva conserva su nombre; elimínela y cree otra
reservation-unknown-user = el head no conoce al usuario { $name }
reservation-exists = ya existe una reserva { $name }; modifíquela o elimínela
    .portal = ya existe una reserva { $name }; elija otro nombre, o elimínela primero
reservation-running-jobs = puede que entonces aún haya { $text_jobs } en estos nodos ({ $ids }); su ejecución no se interrumpe
reservation-strands = estos trabajos en espera ya no pueden empezar, y se avisa a sus dueños: { $ids }
reservation-gone-for-job = la reserva { $name } ha terminado o se ha eliminado; borre el ReservationName del trabajo o cancélelo
reservation-bad-name = dé a la reserva un nombre de hasta 64 letras, dígitos, -, _ y .
reservation-needs-nodes = indique los nodos que quiere reservar, o ALL
reservation-needs-people = diga para quién es con Users=, Accounts= o Groups=, o indique Flags=MAINT
    .portal = diga para quién es en «Usuarios» o «Cuentas», o marque «Para mantenimiento»
reservation-bad-people = indique hasta { $max } usuarios y cuentas, cada uno solo por su nombre
reservation-unknown-account = ninguna cuenta se llama { $name }, así que no tiene miembros; indique usuarios
reservation-bad-end = la reserva debe terminar después de su inicio, y en el futuro
reservation-repeats = una reserva que se repite debe terminar antes de volver a empezar
reservation-too-many = hay { $max } reservas, que es el límite; elimine alguna
reservation-overlaps = la reserva { $name } tiene entonces algunos de estos nodos; elija otros, u otro momento

## Tickets

ticket-what-subject = el asunto
ticket-what-text = el texto
ticket-what-attachments = el conjunto de los adjuntos
ticket-what-job = el id del trabajo
ticket-advice-subject = ponga el resto en el texto
ticket-advice-text = adjunte un registro largo como archivo
ticket-advice-attachment = déjelo en el clúster e indique su ruta
ticket-advice-job = indique una tarea, o todo el array
ticket-too-many-attachments = un mensaje tiene como máximo { $max } adjuntos; júntelos en un archivo comprimido
ticket-unknown = no existe el ticket { $id }; `turno ticket list --all` los muestra
    .portal = no existe el ticket { $id }; compruebe su número
ticket-too-fast = usted ha escrito o adjuntado mucho en poco tiempo; espere unos minutos
ticket-full = un ticket admite como máximo { $max } mensajes; abra otro
ticket-too-many-copies = un ticket tiene como máximo { $max } personas en copia
ticket-empty = escriba un asunto o algún texto
ticket-empty-subject = el asunto está vacío
ticket-empty-reply = la respuesta está vacía; escriba algo
ticket-empty-reply-or-file = la respuesta está vacía; escriba algo, o adjunte un archivo
ticket-report-changed = el informe no es el que dio turno; quítelo, o adjunte el suyo como archivo
ticket-no-attachment = el ticket { $id } no tiene el adjunto { $number }
ticket-unknown-user = no existe el usuario { $name }; indique el nombre de su cuenta
ticket-outside-address = { $address } no es la dirección de ningún usuario; indique un usuario, o pida al equipo que la ponga en copia
ticket-not-copied = { $name } no está en copia en el ticket { $id }
ticket-not-staff = { $name } no es del equipo; elija a alguien con el rol de soporte o de administración
ticket-merge-full = juntos superarían los { $max } mensajes; cierre uno en lugar de fusionarlos
ticket-merged-already = el ticket { $id } ya está fusionado, o es el mismo que el ticket { $other }
ticket-merge-shares = los mensajes del otro ticket quedarían a la vista de { $names }; si es lo que quiere, añada --share
    .portal = los mensajes del otro ticket quedarían a la vista de { $names }; si es lo que quiere, marque «Aunque tenga a otras personas»

## Requests for exceptions

ticket-rule-or-limits = levante toda la norma o indique límites, pero no ambas cosas
ticket-cannot-approve = no se puede aprobar el ticket { $id }: { $text }
ticket-asks-access = es una solicitud de acceso; respóndala con `turno user approve { $name }`
    .portal = es una solicitud de acceso; respóndala en la página de { $name } en «Personas»
ticket-is-closed = está cerrado; reábralo primero
ticket-time-asked-already = el ticket { $id } ya pide más tiempo para este trabajo; responda allí para cambiar la cantidad
ticket-other-requester = su solicitante es ahora { $name }; léalo de nuevo
ticket-no-limit-request = no es una solicitud de límite; `turno ticket set { $id } --kind limit` lo convierte en una
    .portal = no es una solicitud de límite; cambie antes su «Tipo» a «Solicitud de límite»
ticket-other-rule = el ticket pide límites de otra norma; indique --max, o --whole-rule para levantar esta
    .portal = el ticket pide límites de otra norma; elija un límite y su «Nuevo valor», o «Toda la norma» para levantar esta
ticket-needs-rule = indique --rule y --for, como --rule ID --for 14d; `turno user show` nombra las normas
    .portal = rellene «Norma» y «Hasta»
ticket-wrong-kind = solo un ticket del tipo limit pide una excepción
    .portal = solo un ticket del tipo «Solicitud de límite» pide una excepción

## A ticket's history, where each line follows the name of whoever acted

ticket-event-closed = cerró el ticket
ticket-event-reopened = reabrió el ticket
ticket-event-merged = fusionó el ticket { $id } ({ $subject }) con este
ticket-event-copied = puso en copia a { $name }
ticket-event-removed = quitó a { $name } del ticket
ticket-event-requester = puso a { $name } como solicitante
ticket-event-renamed = cambió el asunto a { $subject }
ticket-event-kind =
    cambió el tipo a { $kind ->
        [help] ayuda
        [error] error
        [suggestion] sugerencia
        [incident] incidente
        [access] acceso
        [limit] solicitud de límite
        [appeal] apelación
        [case] caso de infracción
        [node] nodo
       *[other] { $kind }
    }
ticket-event-priority =
    cambió la prioridad a { $priority ->
        [low] baja
        [high] alta
        [urgent] urgente
       *[other] { $priority }
    }
ticket-event-assigned =
    { $name ->
        [nobody] dejó el ticket sin asignar
       *[other] asignó el ticket a { $name }
    }
ticket-event-not-mailed = no lo envió por correo a nadie, porque han llegado demasiados mensajes a este ticket

## Canned answers

ticket-canned-unknown = no existe la respuesta preparada { $name }; `turno desk canned` las muestra
    .portal = no existe la respuesta preparada { $name }; están en «Respuestas preparadas»
ticket-canned-name = póngale un nombre de hasta 64 letras, dígitos, -, _ y .
ticket-canned-empty = su texto está vacío
ticket-canned-too-many = hay { $max } respuestas preparadas; quite alguna
ticket-canned-needs-job = la respuesta { $name } habla de un trabajo, y el ticket { $id } no tiene ninguno

## Incoming mail

mail-aside-own = lo envió el propio turno
mail-aside-full = su ticket está lleno
mail-aside-automatic = es automático, y no responde a ningún ticket
mail-aside-other-desk = lo envió el otro servicio de soporte, y no responde a ningún ticket
mail-aside-too-much = ha llegado demasiado correo en poco tiempo
mail-aside-unknown = no hay ningún correo { $id } apartado; `turno desk aside` los muestra
    .portal = no hay ningún correo { $id } apartado; están en «Correo recibido y apartado»
mail-unreadable = el correo no se puede leer en este momento: { $text }
mail-reader-stopped = se detuvo el proceso que lo leía
mail-no-headers = esto no es un correo: no tiene cabecera From, To, Subject ni Message-ID
mail-end = el final del correo

## Mail that fails

mail-fails = el correo a { $address } falla, la última vez el { $date }: { $text }
mail-choose-failed = indique algunos ids de `turno mail failed`, o --all
    .portal = elija un correo en «Correos fallidos», o use «Reintentar todos»
mail-none-failed = ninguno de estos ha fallado y sigue guardado; un rebote no se puede reintentar, porque el correo ya había salido
mail-url-gone = su url ya no está en la configuración
mail-server-silent = el servidor no responde
mail-server-answered = respondió { $answer }
mail-oauth-refused = rechaza el inicio de sesión OAuth2
mail-oauth-no-token = { $server } no da ningún token OAuth2
mail-oauth-bad-answer = la respuesta OAuth2 no tiene access_token
mail-rt-not-json = su respuesta no es JSON; ¿es `url` la de Request Tracker?
mail-rt-no-id = a su respuesta le falta un id
mail-rt-status = mantiene el estado de su ticket { $id }: { $answer }

## The audit log

audit-more-refusals = { $text } (tras otros rechazos sin entrada: { $skipped })
audit-bad-checkpoint = un punto de control es NÚMERO:HASH, como lo muestra `turno audit checkpoint`
    .portal = un punto de control es NÚMERO:HASH, como lo muestra «Resumen para el comité»
audit-entry-missing = falta la entrada { $number }
audit-entries-missing = faltan las entradas { $first } a { $last }
audit-bad-hash = la entrada { $number } no coincide con su hash: se editó o se movió, ella o la anterior
audit-pruned = se purgaron las entradas 1 a { $last }, lo que [retention] no permite; si entonces lo permitía, ponga allí `audit_pruned_through = { $same_last }`
audit-empty = el registro está vacío: se quitaron todas las entradas
audit-checkpoint-pruned = la entrada { $number } del punto de control se purgó, así que no prueba nada; use uno posterior
audit-tail-cut = el registro termina en la entrada { $last }, antes de la { $number } del punto de control: se cortó su final
audit-rebuilt = la entrada { $number } no es la del punto de control: la cadena se rehízo, o su final se cortó y se escribió de nuevo

## The portal's own refusals: pages and signing in

web-no-page = no hay ninguna página en esta dirección
web-long-address = la dirección es demasiado larga; acórtela
web-page-failed = no se puede generar la página; avise a un administrador, que tiene la causa en su registro
web-no-provider = este clúster no tiene proveedor de identidad; entre con un enlace
web-provider-refused = el proveedor no ha iniciado su sesión
web-provider-advice = inténtelo de nuevo, o use un enlace
web-provider-reason = el proveedor no ha iniciado su sesión{ $reason }; inténtelo de nuevo, o use un enlace
web-provider-failed = el inicio de sesión con el proveedor ha fallado; inténtelo de nuevo, o avise a un administrador, que tiene la causa en su registro
web-unknown-flow = este inicio de sesión no empezó en este navegador, o tardó demasiado; empiece de nuevo
web-sign-in-ended = su sesión ha terminado; iníciela de nuevo en otra pestaña y luego siga en esta, que conserva lo que ha escrito
web-earlier-sign-in = esta página era de una sesión anterior, así que no se ha hecho nada; revise el formulario y envíelo de nuevo
web-foreign-form = este formulario es de una sesión anterior o de otro sitio, o las cookies están desactivadas; abra { $url } y recargue la página

## The portal's own refusals: any form

web-form-not-taken = no se ha aceptado el formulario: { $text }
web-form-too-large = supera el límite de { $text_limit }; envíe menos
web-other-files = está enviando otros archivos; espere a que lleguen
web-unknown-action = el formulario no dice qué hacer; recargue la página
web-bad-number = { $value } no es un número entero que sirva aquí
web-needs-name = dele un nombre
    .portal = rellene «Nombre»
web-conflict = otra persona ha cambiado el campo { $text_field } a { $value } desde que se mostró esta página; revise su valor y envíelo de nuevo
    .portal = otra persona ha cambiado «{ web-field-name.words }» a { $value } desde que se mostró esta página; revise su valor y envíelo de nuevo
web-field-name =
    .words =
        { $text_field ->
            [accounts] Cuentas
            [assignee] Asignado a
            [email] Correo electrónico
            [end] Hasta
            [expires] Último día
            [identities] Otras identidades
            [kind] Tipo
            [maintenance] Para mantenimiento
            [nodes] Nodos
            [parent] Cuenta superior
            [priority] Prioridad
            [profile] Perfil
            [purpose] Finalidad
            [roles] Roles
            [shares] Cuotas
            [sponsor] Responsable
            [start] Desde
            [text] Mensaje
            [users] Usuarios
           *[other] { $text_field }
        }
web-field-full-name = nombre completo
    .portal = Nombre completo
web-field-repeat = repeat { $unit }
    .portal =
        { $unit ->
            [days] Días entre repeticiones
           *[other] repeat { $unit }
        }

## The portal's own refusals: jobs

web-option-name =
    .words =
        { $name ->
            [job-name] Nombre
            [partition] Partición
            [time] Límite de tiempo
            [ntasks] Rangos MPI
            [cpus-per-task] CPU por tarea
            [mem] Memoria
            [gpus] GPU
            [chdir] Carpeta de trabajo
           *[other] { $name }
        }
web-option-twice = --{ $name } está en su propio campo y también en las demás opciones; deje solo uno
    .portal = --{ $name } está en «{ web-option-name.words }» y también en «Más opciones»; deje solo uno
web-option-emptied = se vació el campo de --{ $name }, y un trabajo que se ejecuta de nuevo no tiene valor por defecto; rellénelo
    .portal = se vació el campo «{ web-option-name.words }», y un trabajo que se ejecuta de nuevo no tiene valor por defecto; rellénelo
web-test-only = --test-only es para la línea de comandos; quítelo
web-two-programs = hay más de una cosa que ejecutar; deje un script, un módulo o el código fuente
web-no-program = no hay nada que ejecutar; escriba un script o código fuente, o elija un archivo
web-inputs-folder = los archivos de entrada van a una carpeta nueva; deje vacía la carpeta de trabajo y no indique --chdir
    .portal = los archivos de entrada van a una carpeta nueva; deje «Carpeta de trabajo» en blanco y no indique --chdir
web-inputs-same-name = dos archivos de entrada se llaman { $name }; cambie el nombre de uno
web-folder-not-shared = no todos los nodos ven una carpeta nueva; pida un solo nodo, o indique una carpeta de trabajo que todos vean
    .portal = no todos los nodos ven una carpeta nueva; pida un solo nodo, o indique en «Carpeta de trabajo» una que todos vean
web-tasks-folder = estas tareas se ejecutan en la carpeta de su array; ejecute todas las tareas, o no añada archivos de entrada
    .portal = estas tareas se ejecutan en la carpeta de su array; elija «Todas las tareas», o no añada archivos de entrada
web-job-ended = el trabajo { $id } ya había terminado, así que no se ha cancelado nada
web-task-not-started = la tarea { $id } no ha empezado

## The portal's own refusals: access, limits and tickets

web-approved-meanwhile = su solicitud se aprobó entretanto, así que esto no se ha enviado; abra un ticket
web-tick-rules = marque la casilla para aceptar las normas
web-amount = el valor: { $text }
    .portal = «Nuevo valor»: { $text }
web-whole-rule-amount = toda la norma no lleva valor; elija un límite, o vacíe el valor
    .portal = una norma entera no lleva valor; elija un límite, o vacíe «Nuevo valor»
web-amount-needs-limit = elija el límite al que corresponde el valor
web-needs-limit = elija un límite e indique su valor, o elija toda la norma
    .portal = elija un límite y rellene «Nuevo valor», o elija «Toda la norma»
web-several-limits = se pidieron varios límites; elija aquel al que corresponde el valor
web-merge-number = indique el número del ticket que se conserva
web-canned-exists = ya existe la respuesta preparada { $name }; modifíquela, o elija otro nombre

## The portal's own refusals: the staff's pages

web-account-exists = ya existe la cuenta { $name }; modifíquela, o elija otro nombre
web-needs-csv = elija un archivo CSV
web-advice-import = impórtelo por partes
web-tick-nodes = marque los nodos que quiere cambiar
web-drained-meanwhile = { $name } ha puesto { $node } fuera de servicio desde que se mostró esta página ({ $reason }); envíelo de nuevo si aún quiere hacerlo
web-reservation-gone = la reserva { $name } ha terminado o se ha eliminado desde que se mostró esta página
web-no-case = no existe el caso { $id }
web-chain-broken = la cadena está rota: { $text }
web-period-days = un periodo tiene de 1 a { $max } días
form-limit-not-higher = eso no supera su límite actual; pida una cantidad mayor
form-request-answered = este ticket se cerró después de mostrarse la página; léalo, y reábralo para conceder más
form-date-too-late = { $date } está demasiado lejos; indique una fecha anterior

## Announcements, groups and classes

announce-permission = solo el equipo puede publicar avisos
announce-repeated = el aviso { $id } dice lo mismo; retírelo primero para enviarlo de nuevo
announce-too-many = hay { $max } avisos, que es el límite; retire algunos
announce-gone = el aviso { $id } ya terminó o nunca existió
announce-too-long = un aviso tiene como máximo { $size }; acórtelo
announce-empty = el aviso está vacío; escriba qué anunciar
announce-past = el aviso debe terminar en el futuro
announce-unknown = no hay usuario, cuenta ni perfil { $name }; revise el nombre
group-unknown = el head no encuentra el grupo Unix { $name }; revise el nombre y el servidor de directorio
partition-unknown = no existe la partición { $name }; `sinfo` las muestra
reservation-bad-partition = la partición de una reserva debe existir y necesita all_nodes
reservation-empty-part = para reservar parte de un nodo, indique sus CPU o GPU, y más de 0
reservation-partial-maintenance = el mantenimiento ocupa nodos enteros; no indique CPU ni GPU
reservation-no-room = { $node } puede dar entonces a una reserva como mucho cpu={ $cpus },mem={ $memory },gres/gpu={ $gpus }; pida menos
class-permission = solo el responsable de una clase o un administrador puede hacer esto, en el portal, en el head o con un token
class-unknown = no existe la clase { $name }; `turno class list` las muestra
    .portal = no existe la clase { $name }
class-has-ended = la clase { $name } ha terminado; dele un nuevo último día para reabrirla
class-exists = ya hay una clase o una cuenta { $name }; elija otro nombre
class-hidden = solo su responsable, sus miembros y el equipo pueden ver una clase
class-incomplete = una clase necesita un nombre y un último día
class-no-change = indique el nuevo título, último día, responsable o perfil de la clase
class-not-invited = no tiene invitación a la clase { $name }; consulte a su responsable
class-no-member = { $user } no está en la clase { $name }
class-admin-fields = solo un administrador puede elegir el responsable o el perfil de una clase
class-bad-sponsor = { $name } no puede ser responsable de una clase; indique un usuario activo con el rol de responsable
class-no-profile = la política no da ningún perfil a las clases; pida a un administrador que defina class_profile
class-past = el último día de una clase debe estar en el futuro
class-too-long = solo un administrador puede hacer que una clase dure más de dos años
class-too-many = un responsable tiene como máximo { $max } clases a la vez; termine algunas
class-too-large = una clase tiene como máximo { $max } miembros; divídala
class-as-parent = { $name } es una clase; elija otra cuenta superior
class-declined = se rechazó una solicitud de { $name }; consulte a un administrador o quite a esa persona de la lista
class-other-address = { $name } ya es usuario y conserva su propia dirección; compruebe que es la misma persona
class-system-account = { $name } es una cuenta del sistema; dé otro nombre a esa persona
class-other-columns = la fila de { $name } fija lo que decide la clase; deje solo las columnas user, full name, email, language y purpose
import-no-command = turno no crea cuentas Unix aquí; un administrador debe crearlas, o definir `create_account` y repetir esto
import-no-accounts = estas personas no tienen cuenta Unix y aún no pueden trabajar: { $names }
class-output-shared = un trabajo ajeno a la clase también ha escrito en { $path }, así que solo su dueño puede leerlo
