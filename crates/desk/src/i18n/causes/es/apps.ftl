# Refusals and causes about apps.

app-owner-only = solo el propietario de un trabajo puede conectarse a él o usar su aplicación
app-unknown = no existe la aplicación { $name }; elige entre { $names }
app-own-program = una aplicación tiene su propio programa; indica solo las opciones del trabajo
app-no-network = esta aplicación no tiene red, para que otros usuarios no lleguen a su puerto; quita --allow-network
app-no-array = una aplicación no puede ser un array; quita --array
app-no-rerun = el trabajo { $id } es una aplicación; inicia una nueva
app-is-none = el trabajo { $id } no es una aplicación
app-idle = la aplicación estuvo inactiva demasiado tiempo
app-no-origin = las aplicaciones no tienen dirección web aquí hasta que un administrador defina url en [apps] de turno.toml; mientras tanto, usa `turno forward { $id }`
app-path = la ruta en la aplicación debe escribirse como en una URL, empezando por /
app-not-signed-in = este navegador no tiene sesión en la aplicación; ábrela de nuevo
app-link-used = este enlace ya se usó o ha caducado; abre la aplicación de nuevo
app-partition-time = un trabajo puede durar como máximo { $most } en { $partition }; pide menos tiempo, o guarda lo que has hecho e inicia la aplicación de nuevo
app-reserved = el nodo de la aplicación está reservado desde { $start }; pide menos tiempo
app-earlier-job = un trabajo que ya esperaba antes de iniciarse la aplicación necesita sus recursos; pide menos tiempo, o guarda lo que has hecho e inicia la aplicación de nuevo
app-job-ended = el trabajo { $id } ha terminado
app-job-not-started = el trabajo { $id } no ha empezado
