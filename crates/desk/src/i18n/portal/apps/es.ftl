
## Apps

apps = Aplicaciones
app-all = Todas sus aplicaciones
app-see-card = Ir a la aplicación
done-app-started = La aplicación se ha enviado. Su tarjeta indica cuándo puede abrirla.
done-app-extended = El límite de tiempo de la aplicación es ahora { $limit }.
done-app-stopped = La aplicación se ha detenido.

## The card of an app

app-state-waiting = En espera
app-state-starting = Iniciándose
app-state-ready = Lista
app-state-unreachable = Inaccesible
app-state-stopping = Deteniéndose
app-state-stopped = Detenida
app-state-failed = Fallida
app-open = Abrir
app-extend = Ampliar { $time }
app-stop = Detener
app-ask-stop = ¿Detener esta aplicación? Se perderá lo que no haya guardado en ella.
app-again = Iniciar de nuevo
app-again-changed = Iniciar de nuevo con este cambio
app-time-left = Tiempo restante
app-log = El final de su registro
app-idle = Esta aplicación lleva { $idle } inactiva. Si no la usa, se detendrá en { $left }.
app-no-origin = Este clúster aún no tiene una dirección web para las aplicaciones. Un administrador la configura con `url` en la sección `[apps]` de `turno.toml`.
app-forward = Mientras tanto, ejecute `turno forward { $id }` en su equipo y abra la dirección que muestre.

## The form that starts an app

app-start-heading = Iniciar una aplicación
app-start = Iniciar { $name }
app-none-offered = Este clúster no ofrece aplicaciones.
app-no-partition = Ninguna partición acepta sus aplicaciones por ahora. Puede que las particiones estén cerradas o que las normas solo le permitan programas WebAssembly.
app-again-hint = El formulario tiene los ajustes de la aplicación { $id }. Cambie lo que necesite e iníciela.
app-no-gpu = Sin GPU
app-whole-gpu = Una GPU entera
app-own-size = Un tamaño propio, en los campos de abajo
app-own-size-hint = Lo que escriba aquí sustituye a esa parte del tamaño elegido arriba.
app-more = Tamaño propio, entorno aislado y más opciones
app-time-hint = Por ejemplo, `90m` o `4h`. Puede ampliarlo después.
app-folder-hint = Por ejemplo, `~/tesis`. Si se deja vacía, su carpeta personal.
app-environment = Entorno
app-environment-hint = Un entorno virtual como `~/envs/torch`, o el nombre de un entorno de conda.
app-image-hint = Una imagen que tenga la aplicación, como `quay.io/jupyter/scipy-notebook`.
app-any-partition = La primera en la que quepa
app-network = Dar red a la aplicación, si se ejecuta en el entorno aislado
app-never-network = Se ejecuta sin red.
app-arguments-hint = Se pasan a la aplicación.
app-options-hint = Por ejemplo, `--mount ~/datos:ro`
app-idle-hint = Una aplicación se detiene tras { $time } sin uso.

## The built-in apps. The English text must be the description in the app's file.

app-about-code-server = Un editor y una terminal, con code-server
app-about-jupyter = Cuadernos, un explorador de archivos y una terminal
app-about-tensorboard = Gráficas de los entrenamientos de una carpeta
