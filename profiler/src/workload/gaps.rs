//! Arrays whose files do not say their types. The model's inputs decide what becomes of them.

use opscope_datasets::Gap;
use opscope_ir::{DType, Scalar, Tensor, TensorType};
use opscope_runtime::{Graph, Input};

use super::given::Given;
use crate::{Error, Result};

impl Given {
    pub fn close_gaps(&mut self, graph: &Graph) -> Result<()> {
        for (name, gap) in std::mem::take(&mut self.gaps) {
            let is_it =
                |input: &&Input| input.aliases.iter().chain([&input.name]).any(|own| **own == name);
            match (gap, graph.inputs.values().find(is_it)) {
                (Gap::Unread(ty), None) => {
                    self.warnings.push(format!(
                        "The array {name}, of type {ty}, is for no input, and is not read."
                    ));
                }
                (Gap::Unread(ty), Some(_)) => {
                    return Err(Error::invalid(format!(
                        "{name} is given as an array of type {ty}, which is not read; save it as numbers, or with dtype=bytes"
                    )));
                }
                // Matching the inputs refuses it.
                (Gap::RawBytes, None) => {}
                (Gap::RawBytes, Some(input)) => {
                    for tensor in
                        self.files.iter_mut().flatten().filter_map(|request| request.get_mut(&name))
                    {
                        *tensor = from_bytes(tensor, input)?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn from_bytes(bytes: &Tensor, Input { name, ty, .. }: &Input) -> Result<Tensor> {
    let dtype = ty.dtype;
    if dtype.size() > 1 || matches!(dtype, DType::Bool | DType::I8 | DType::U8) {
        return Err(Error::invalid(format!(
            "{name} is {ty} in the model, but is given as bytes of a type that NumPy does not name, such as fp8 or int4; convert it with astype"
        )));
    }
    let mask = (1 << dtype.bits()) - 1;
    let values = bytes.scalars().map(|byte| Scalar::from_bits(dtype, byte.to_i64() as u128 & mask));
    Ok(Tensor::from_scalars(TensorType::new(dtype, bytes.shape()), values))
}
