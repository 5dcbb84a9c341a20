"""The screens and dialogs of the Data tab."""
