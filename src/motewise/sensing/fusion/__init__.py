"""The fusion center's engine. Read `model`, `kalman`, `adaptation`, `tracking`, then `engine`."""
