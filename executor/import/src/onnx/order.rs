//! Puts nodes after those that feed them, and otherwise leaves them in the file's order.

/// `needs[i]` lists the nodes that must come before node `i`. The error is a node on a cycle.
pub fn sorted(needs: &[Vec<usize>]) -> Result<Vec<usize>, usize> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        Unseen,
        Open,
        Placed,
    }
    let (mut states, mut order) = (vec![State::Unseen; needs.len()], Vec::new());
    for root in 0..needs.len() {
        let mut path = vec![(root, needs[root].iter())];
        while let Some((node, rest)) = path.last_mut().filter(|_| states[root] != State::Placed) {
            states[*node] = State::Open;
            match rest.find(|&&need| states[need] != State::Placed) {
                Some(&need) if states[need] == State::Open => return Err(need),
                Some(&need) => path.push((need, needs[need].iter())),
                None => {
                    states[*node] = State::Placed;
                    order.push(*node);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}
