"""The radios, one to a file. `base.Radio` says what each must tell."""
