"""Trains a small Keras CNN on scikit-learn's 8x8 handwritten digits, and converts it as for TensorFlow Lite Micro.

Usage: python train.py FOLDER. It gets digits.tflite. It needs `pip install tensorflow scikit-learn`.
The data is from the UCI optical digits set (E. Alpaydin and C. Kaynak, CC BY 4.0).
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

keras.utils.set_random_seed(0)
digits = load_digits()
images = (digits.images[..., None] / 16).astype(np.float32)

network = keras.Sequential(
    [
        keras.Input((8, 8, 1)),
        keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
        keras.layers.SeparableConv2D(16, 3, padding="same", activation="relu"),
        keras.layers.MaxPooling2D(),
        keras.layers.Flatten(),
        keras.layers.Dense(10, activation="softmax"),
    ]
)
network.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
network.fit(images, digits.target, epochs=12, verbose=0)

image = keras.Input((8, 8, 1), batch_size=1, name="image")  # a fixed batch leaves no arithmetic on shapes
converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, network(image)))
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([each[None]] for each in images[:200])
converter.inference_input_type = converter.inference_output_type = tf.int8

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
(folder / "digits.tflite").write_bytes(converter.convert())
