"""What importing any format needs. Nothing here knows a file, an opset or an operator's name."""
