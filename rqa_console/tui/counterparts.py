"""Where each command of the command line is in the console. A test fails if a command is in neither table."""

TOOLS = {
    "predict": "Predict answers",
    "export": "Export a model",
    "score": "Score predictions",
    "data fetch": "Fetch the benchmark",
    "data generate": "Generate questions",
    "data label": "Label with a model",
    "data augment": "Write augmented data",
    "import": "Import runs",
    "gc": "Free disk space",
    "sync tensorboard": "Sync to TensorBoard",
    "sync mlflow": "Sync to MLflow",
    "doctor": "Check the installation",
}
"""The title of each command that the console runs as it is, from a form that is built from its flags."""

KEY_LABELS = {
    "demo": "Demo",
    "run": "New run",
    "ls": "Runs tab",
    "watch": "Runs tab",
    "wait": "Notices",
    "show": "Open",
    "logs": "Pane 3",
    "plot": "Metrics",
    "compare": "Compare",
    "diff": "Disagree",
    "ask": "Ask",
    "calibrate": "Calibrate",
    "probe": "Probe",
    "cancel": "Cancel",
    "resume": "Run/resume",
    "label": "Label",
    "rm": "Delete",
    "queue show": "Queue",
    "queue pause": "Pause",
    "queue resume": "Pause",
    "queue move": "Earlier",
    "data check": "Data tab",
    "data convert": "Map columns",
    "data split": "Hold out",
    "study plan": "Studies tab",
    "study run": "Run/resume",
    "study report": "Export",
    "study cancel": "Cancel",
}
"""For each command that has a screen or a dialog of its own: the label of the key that leads there."""
