//! Burn's wgpu backend as a contender. ../contender.py describes what it is told and answers.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::time::Instant;

use burn::tensor::activation::gelu;
use burn::tensor::module::{attention, linear};
use burn::tensor::{Device, DeviceType, Tensor, TensorData};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Runs one step to its end, and gives each result's name and a way to fetch it.
type Step = Box<dyn Fn() -> Vec<Named>>;
type Named = (&'static str, Box<dyn FnOnce() -> TensorData>);

struct Inputs<'a> {
    folder: &'a Path,
    shapes: HashMap<String, Vec<usize>>,
    device: &'a Device,
    train: bool,
}

impl Inputs<'_> {
    fn constant<const D: usize>(&self, name: &str) -> Result<Tensor<D>> {
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(&std::fs::read(self.folder.join(name))?);
        Ok(Tensor::from_data(TensorData::new(values, self.shapes[name].clone()), self.device))
    }

    fn variable<const D: usize>(&self, name: &str) -> Result<Tensor<D>> {
        let tensor = self.constant(name)?;
        Ok(if self.train { tensor.require_grad() } else { tensor })
    }

    fn seed<const D: usize>(&self) -> Result<Option<Tensor<D>>> {
        self.train.then(|| self.constant("d_output")).transpose()
    }
}

fn named<const D: usize>(name: &'static str, tensor: Option<Tensor<D>>) -> Named {
    (name, Box::new(move || tensor.expect("every variable has a gradient").into_data()))
}

fn ffn_step(inputs: &Inputs) -> Result<Step> {
    let (x, seed) = (inputs.variable::<2>("x")?, inputs.seed()?);
    let (w1, b1) = (inputs.variable::<2>("w1")?, inputs.variable::<1>("b1")?);
    let (w2, b2) = (inputs.variable::<2>("w2")?, inputs.variable::<1>("b2")?);
    Ok(Box::new(move || {
        let inner = gelu(linear(x.clone(), w1.clone(), Some(b1.clone())));
        let output = linear(inner, w2.clone(), Some(b2.clone()));
        let mut results = vec![named("output", Some(output.clone()))];
        if let Some(seed) = &seed {
            let gradients = (output * seed.clone()).sum().backward();
            results.extend(
                [("d_x", &x), ("d_w1", &w1), ("d_w2", &w2)].map(|(n, t)| named(n, t.grad(&gradients))),
            );
            results.extend([("d_b1", &b1), ("d_b2", &b2)].map(|(n, t)| named(n, t.grad(&gradients))));
        }
        results
    }))
}

fn attention_step(inputs: &Inputs) -> Result<Step> {
    let [q, k, v] = [inputs.variable::<4>("q")?, inputs.variable("k")?, inputs.variable("v")?];
    let seed = inputs.seed()?;
    Ok(Box::new(move || {
        let output = attention(q.clone(), k.clone(), v.clone(), None, None, Default::default());
        let mut results = vec![named("output", Some(output.clone()))];
        if let Some(seed) = &seed {
            let gradients = (output * seed.clone()).sum().backward();
            results
                .extend([("d_q", &q), ("d_k", &k), ("d_v", &v)].map(|(n, t)| named(n, t.grad(&gradients))));
        }
        results
    }))
}

fn gelu_step(inputs: &Inputs) -> Result<Step> {
    let x = inputs.variable::<2>("x")?;
    Ok(Box::new(move || vec![named("output", Some(gelu(x.clone())))]))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [adapter, block, pass, folder] = &arguments[..] else {
        return Err("give an adapter's name, a block, a pass and a folder".into());
    };
    let is_wanted = |device: &Device| device.identity().is_some_and(|identity| identity.name == *adapter);
    let device = Device::enumerate(DeviceType::Wgpu).into_vec().into_iter().find(is_wanted);
    let device = device.ok_or_else(|| format!("Burn has no adapter called {adapter}"))?;
    let (train, folder) = (pass == "train", Path::new(folder));
    let device = if train { device.autodiff() } else { device };
    let shapes = serde_json::from_slice(&std::fs::read(folder.join("shapes.json"))?)?;
    let inputs = Inputs { folder, shapes, device: &device, train };
    let step = match block.as_str() {
        "ffn" => ffn_step(&inputs)?,
        "attention" => attention_step(&inputs)?,
        "gelu" => gelu_step(&inputs)?,
        _ => return Err(format!("there is no block {block}").into()),
    };
    // Burn is lazy, and would skip a result that was dropped before the wait.
    let finished_step = || {
        let results = step();
        device.sync().map(|()| results)
    };

    // The first steps tune, so the results to check come from a later one.
    finished_step()?;
    finished_step()?;
    for (name, fetch) in finished_step()? {
        std::fs::write(folder.join(format!("burn.{name}")), fetch().as_bytes())?;
    }
    println!("answer {adapter}");
    for line in std::io::stdin().lines() {
        let (steps, start) = (line?.parse::<u32>()?, Instant::now());
        for _ in 0..steps {
            finished_step()?;
        }
        println!("answer {}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
