"""`kind: repair`: making a pull request pass again, with the steps of an edit run."""
