# Refusals and causes about apps.

app-owner-only = só o dono de um job pode se conectar a ele ou usar seu aplicativo
app-unknown = não existe o aplicativo { $name }; escolha entre { $names }
app-own-program = um aplicativo tem seu próprio programa; informe só as opções do job
app-no-network = este aplicativo não tem rede, para que outros usuários não alcancem sua porta; retire --allow-network
app-no-array = um aplicativo não pode ser um array; retire --array
app-no-rerun = o job { $id } é um aplicativo; inicie um novo
app-is-none = o job { $id } não é um aplicativo
app-idle = o aplicativo ficou ocioso por tempo demais
app-no-origin = os aplicativos não têm endereço web aqui até que um administrador defina url em [apps] no turno.toml; enquanto isso, use `turno forward { $id }`
app-path = o caminho no aplicativo deve ser escrito como em uma URL, começando com /
app-not-signed-in = este navegador não tem sessão no aplicativo; abra-o de novo
app-link-used = este link já foi usado ou expirou; abra o aplicativo de novo
app-partition-time = um job pode durar no máximo { $most } em { $partition }; peça menos tempo, ou salve seu trabalho e inicie o aplicativo de novo
app-reserved = o nó do aplicativo está reservado a partir de { $start }; peça menos tempo
app-earlier-job = um job que já esperava antes do início do aplicativo precisa dos recursos dele; peça menos tempo, ou salve seu trabalho e inicie o aplicativo de novo
app-job-ended = o job { $id } terminou
app-job-not-started = o job { $id } não começou
