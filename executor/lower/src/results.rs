//! The results of an entry: their numbers, their names, and the tensors that hold them.

use opscope_ir::{Module, Name, OpId, Signature};
use opscope_runtime::{Result, ResultName, ValueId};

use crate::lowerer::Lowerer;
use crate::objects::list::List;
use crate::table::front_ends;
use crate::value::Value;

/// The name that the file has for each of a function's results.
pub(crate) fn names(
    module: &Module,
    function: OpId,
    signature: Option<&Signature>,
) -> Vec<Option<Name>> {
    if let Some(signature) = signature {
        return signature.outputs.iter().map(|port| Some(port.name.clone())).collect();
    }
    let count = module[function].function_type().map_or(0, |ty| ty.results.len());
    let name =
        |index| front_ends().find_map(|dialect| dialect.result_name(&module[function], index));
    (0..count).map(|index| name(index).filter(|name| !name.is_empty()).map(Name::from)).collect()
}

impl Lowerer<'_> {
    /// Tuples are flattened. A result that no tensor can hold, such as a handle, keeps its number.
    pub fn results(
        &mut self,
        values: &[Value],
        names: Vec<Option<Name>>,
    ) -> Result<(Vec<ValueId>, Vec<ResultName>)> {
        let names = names.into_iter().chain(std::iter::repeat(None));
        let mut pending: Vec<_> = self.dereferenced(values)?.into_iter().zip(names).collect();
        pending.reverse();
        let (mut results, mut number) = (Vec::new(), 0);
        while let Some((value, name)) = pending.pop() {
            let tensors = match value {
                Value::Token => continue,
                Value::Tuple(members) | Value::Shards(members) => {
                    let name = |index| name.as_ref().map(|name| format!("{name}.{index}").into());
                    let members = members.iter().cloned().enumerate().rev();
                    pending.extend(members.map(|(index, member)| (member, name(index))));
                    continue;
                }
                Value::Tensor(value) | Value::Dynamic(value) => vec![value],
                Value::List(value, facts) => List { value, facts }.exported(&mut self.b),
                Value::Resource(_) | Value::Unknown => Vec::new(),
            };
            results.extend(tensors.into_iter().zip(["", ".shapes"]).map(|(tensor, suffix)| {
                let name = name.as_ref().map(|name| format!("{name}{suffix}").into());
                (tensor, ResultName { key: format!("out{number}{suffix}").into(), name })
            }));
            number += 1;
        }
        Ok(results.into_iter().unzip())
    }
}
