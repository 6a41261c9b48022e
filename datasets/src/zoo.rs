//! The models that are built into the binary, gzipped and without weights.

pub struct Model {
    pub name: &'static str,
    pub description: &'static str,
    pub gzipped: &'static [u8],
}

macro_rules! models {
    ($($name:literal $format:ident: $description:literal,)*) => {
        &[$(Model {
            name: $name,
            description: $description,
            gzipped: include_bytes!(concat!("../zoo/", $name, ".", stringify!($format), ".gz")),
        }),*]
    };
}

pub const MODELS: &[Model] = models! {
    "resnet50" mlir: "ResNet-50 from Keras, tf dialect",
    "resnet50-train" mlir: "a ResNet-50 training step at batch 8, tf dialect",
    "mobilenet-v2" mlir: "MobileNetV2 from Keras, tf dialect",
    "lstm" mlir: "two LSTM layers of 256 units on 64 steps, tf dialect",
    "recommender" mlir: "hashed ids, embeddings and an MLP on 256 candidates, tf dialect",
    "recommender-tfrt" mlir: "the recommender on four requests behind a batch_function, TFRT",
    "resnet50-jax" mlir: "ResNet-50 from Flax, StableHLO",
    "bert-base" mlir: "BERT-base on 128 tokens, StableHLO",
    "gpt2-small" mlir: "GPT-2 small on 128 tokens, StableHLO",
    "llama-135m" onnx: "one new token of a 135M Llama after 256 cached ones, ONNX",
};

pub fn find(name: &str) -> Option<&'static Model> {
    MODELS.iter().find(|model| model.name == name)
}
