"""Asks the TFLite converter, XNNPACK and XLA which ops they take."""
