
## Apps

apps = Aplicativos
app-all = Todos os seus aplicativos
app-see-card = Ir para o aplicativo
done-app-started = O aplicativo foi enviado. O cartão dele mostra quando você pode abri-lo.
done-app-extended = O limite de tempo do aplicativo agora é { $limit }.
done-app-stopped = O aplicativo foi encerrado.

## The card of an app

app-state-waiting = Aguardando
app-state-starting = Iniciando
app-state-ready = Pronto
app-state-unreachable = Inacessível
app-state-stopping = Encerrando
app-state-stopped = Encerrado
app-state-failed = Falhou
app-open = Abrir
app-extend = Estender por { $time }
app-stop = Encerrar
app-ask-stop = Encerrar este aplicativo? O que você não salvou nele será perdido.
app-again = Iniciar de novo
app-again-changed = Iniciar de novo com esta mudança
app-time-left = Tempo restante
app-log = O fim do log
app-idle = Este aplicativo está ocioso há { $idle }. Se você não o usar, ele será encerrado em { $left }.
app-no-origin = Este cluster ainda não tem um endereço web para aplicativos. Um administrador o configura com `url` na seção `[apps]` do `turno.toml`.
app-forward = Enquanto isso, execute `turno forward { $id }` no seu computador e abra o endereço que ele mostrar.

## The form that starts an app

app-start-heading = Iniciar um aplicativo
app-start = Iniciar { $name }
app-none-offered = Este cluster não oferece aplicativos.
app-no-partition = Nenhuma partição aceita seus aplicativos no momento. As partições podem estar fechadas, ou as regras podem permitir a você apenas programas WebAssembly.
app-again-hint = O formulário tem as configurações do aplicativo { $id }. Altere o que precisar e inicie-o.
app-no-gpu = Sem GPU
app-whole-gpu = Uma GPU inteira
app-own-size = Um tamanho próprio, nos campos abaixo
app-own-size-hint = O que você preencher aqui substitui essa parte do tamanho escolhido acima.
app-more = Tamanho próprio, ambiente isolado e mais opções
app-time-hint = Por exemplo, `90m` ou `4h`. Você pode estendê-lo depois.
app-folder-hint = Por exemplo, `~/tese`. Se ficar vazia, sua pasta pessoal.
app-environment = Ambiente
app-environment-hint = Um ambiente virtual como `~/envs/torch`, ou o nome de um ambiente conda.
app-image-hint = Uma imagem que tenha o aplicativo, como `quay.io/jupyter/scipy-notebook`.
app-any-partition = A primeira em que couber
app-network = Dar rede ao aplicativo, se ele rodar no ambiente isolado
app-never-network = Ele roda sem rede.
app-arguments-hint = São passados ao aplicativo.
app-options-hint = Por exemplo, `--mount ~/dados:ro`
app-idle-hint = Um aplicativo é encerrado após { $time } sem uso.

## The built-in apps. The English text must be the description in the app's file.

app-about-code-server = Um editor e um terminal, com o code-server
app-about-jupyter = Notebooks, um navegador de arquivos e um terminal
app-about-tensorboard = Gráficos dos treinamentos de uma pasta
