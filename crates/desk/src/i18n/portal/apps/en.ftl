
## Apps

apps = Apps
app-all = All your apps
app-see-card = Go to the app
done-app-started = The app is submitted. Its card shows when you can open it.
done-app-extended = The app’s time limit is now { $limit }.
done-app-stopped = The app is stopped.

## The card of an app

app-state-waiting = Waiting
app-state-starting = Starting
app-state-ready = Ready
app-state-unreachable = Out of reach
app-state-stopping = Stopping
app-state-stopped = Stopped
app-state-failed = Failed
app-open = Open
app-extend = Extend by { $time }
app-stop = Stop
app-ask-stop = Stop this app? What you have not saved in it is lost.
app-again = Start again
app-again-changed = Start again with this change
app-time-left = Time left
app-log = The end of its log
app-idle = This app has been idle for { $idle }. Unless you use it, it is stopped in { $left }.
app-no-origin = This cluster has no web address for apps yet. An admin sets one up with `url` under `[apps]` in `turno.toml`.
app-forward = Until then, run `turno forward { $id }` on your computer, and open the address that it prints.

## The form that starts an app

app-start-heading = Start an app
app-start = Start { $name }
app-none-offered = This cluster offers no apps.
app-no-partition = No partition takes your apps at the moment. The partitions may be closed, or the rules may allow you only WebAssembly programs.
app-again-hint = The form has the settings of app { $id }. Change what you need, and then start it.
app-no-gpu = No GPU
app-whole-gpu = A whole GPU
app-own-size = Your own size, from the fields below
app-own-size-hint = What you fill in here replaces that part of the size above.
app-more = Your own size, the sandbox and more options
app-time-hint = Like `90m` or `4h`. You can extend it later.
app-folder-hint = Like `~/thesis`. If empty, your home.
app-environment = Environment
app-environment-hint = A virtual environment like `~/envs/torch`, or the name of a conda environment.
app-image-hint = An image that has the app, like `quay.io/jupyter/scipy-notebook`.
app-any-partition = The first that fits
app-network = Give the app the network, if it runs in the sandbox
app-never-network = It runs without a network.
app-arguments-hint = They go to the app.
app-options-hint = Like `--mount ~/data:ro`
app-idle-hint = An app is stopped after { $time } without use.

## The built-in apps. The English text must be the description in the app's file.

app-about-code-server = An editor and a terminal, from code-server
app-about-jupyter = Notebooks, a file browser and a terminal
app-about-tensorboard = Plots of the training runs in a directory
