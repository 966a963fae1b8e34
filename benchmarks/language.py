"""SmolLM2-135M-Instruct against onnxruntime-genai and llama.cpp: a prompt, and then decoding.

It needs onnxruntime-genai and gguf. For llama.cpp, build its `llama-bench` with -DGGML_NATIVE=ON, and give the path.
Each runtime has a process of its own, and they take turns; the figures are each one's upper quartile of rates.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import MODELS, parser, print_header, print_row

REPOSITORY, NEW_TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 64
FORMATS = {"int4": "Q4_0", "int8": "Q8_0", "fp32": "F32"}
CASES = [("int4", 256), ("int4", 2048), ("int8", 256), ("fp32", 256)]


def folder_for(weights):
    if not (folder := MODELS / f"smollm2-{weights}").exists():
        command = ["-m", REPOSITORY, "-p", weights, "-e", "cpu", "-o", folder, "--extra_options", "hf_token=false"]
        with tempfile.TemporaryDirectory() as scratch:
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            subprocess.run([*builder, *command], check=True, cwd=scratch, capture_output=True)
    return folder


def gguf_for(weights):
    """The same layers in llama.cpp's format. `llama-bench` feeds random tokens, so it has no vocabulary."""
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    if (path := MODELS / f"smollm2-{weights}.gguf").exists():
        return path
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    writer, layers = gguf.GGUFWriter(path, "llama"), config["num_hidden_layers"]
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(hf_hub_download(REPOSITORY, "model.safetensors")).items():
        kind = gguf.GGMLQuantizationType[FORMATS[weights] if tensor.ndim == 2 else "F32"]
        data = gguf.quants.quantize(tensor.float().numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    return path


def ours(folder, threads, _):
    import tilewright as tw

    model = tw.LanguageModel(folder, threads=threads)
    return lambda prompt: model.generate(prompt, max_new_tokens=1 + NEW_TOKENS, stop=())


def genai(folder, threads, length):
    import onnxruntime_genai as og

    config = og.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = og.Model(config)

    def generate(prompt):
        settings = og.GeneratorParams(model)
        settings.set_search_options(max_length=length + NEW_TOKENS + 2, min_length=length + NEW_TOKENS + 1)
        generator = og.Generator(model, settings)
        generator.append_tokens(prompt)
        for _ in range(1 + NEW_TOKENS):
            generator.generate_next_token()
            yield generator.get_next_tokens()[0]

    return generate


def serve(connection, runtime, *settings):
    """For each prompt, sends the tokens a second of the prompt and of decoding, and the peak memory so far."""
    generate = runtime(*settings)
    while prompt := connection.recv():
        times = [time.perf_counter(), *(time.perf_counter() for _ in generate(prompt))]
        peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
        connection.send((len(prompt) / (times[1] - times[0]), NEW_TOKENS / (times[-1] - times[1]), peak))


def llama(program, weights, threads, length):
    def rate(*arguments):
        command = [program, "-m", gguf_for(weights), "-t", threads, "-r", 1, "-o", "json", *arguments]
        output = subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout
        return json.loads(output)[0]["avg_ts"]

    return (
        rate("-p", length, "-n", 0, *["--no-warmup"] * (length > 512)),
        rate("-p", 0, "-n", NEW_TOKENS, "-d", length),
        0,
    )


def race(weights, length, threads, options):
    context, connections = multiprocessing.get_context("spawn"), {}
    for runtime in (ours, genai):
        connections[runtime], theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, runtime, folder_for(weights), threads, length)).start()
        theirs.close()
    prompt, rounds = np.random.default_rng(0).integers(100, 40000, length).tolist(), []
    for _ in range(options.rounds):
        rounds.append([connection.send(prompt) or connection.recv() for connection in connections.values()])
        rounds[-1].append(llama(options.llama_bench, weights, threads, length) if options.llama_bench else (0, 0, 0))
    for connection in connections.values():
        connection.send(None)
    return np.percentile(rounds, 75, axis=0)


def in_new_process(folder, threads, **environment):
    """The seconds from starting a process to its first token."""
    script = f"import tilewright as tw; next(tw.LanguageModel({str(folder)!r}, threads={threads}).generate('Hello'))"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | environment)
    return time.perf_counter() - start


def first_token(folder, threads):
    with tempfile.TemporaryDirectory() as home:
        return [in_new_process(folder, threads, TILEWRIGHT_HOME=home) for _ in ("cold", "warm")]


def logit_errors(weights):
    """Of ours and of ONNX Runtime's logits, against those of the float32 model."""
    import onnxruntime

    import tilewright as tw
    from tilewright.runtime.arrays import relative_error

    ids = tw.LanguageModel(folder_for(weights)).encode(
        "Tell me about the history of compilers, and why they matter. " * 6
    )
    exact, theirs = (onnxruntime.InferenceSession(folder_for(each) / "model.onnx") for each in ("fp32", weights))
    feed = {port.name: np.zeros((1, port.shape[1], 0, 64), "f") for port in exact.get_inputs()[2:]}
    feed |= {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), "int64")}
    results = tw.compile(folder_for(weights) / "model.onnx", state="auto").run(feed), theirs.run(None, feed)
    return [relative_error(result[:1], exact.run(None, feed)[:1]) for result in results]


def bytes_per_token(weights):
    """Those of every weight that decoding reads whole, which tables for lookups are not."""
    import onnx

    graph = onnx.load(folder_for(weights) / "model.onnx").graph
    lookups = ("Gather", "GatherBlockQuantized")
    read = {name for node in graph.node if node.op_type not in lookups for name in node.input}
    return sum(len(each.raw_data) for each in graph.initializer if each.name in read and "_cache" not in each.name)


def memory_bandwidth(threads):
    """The bytes a second at which NumPy reads arrays that no cache holds."""
    arrays, times = [np.ones(1 << 26, "int64") for _ in range(threads)], []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(9):
            start = time.perf_counter()
            list(pool.map(np.max, arrays))
            times.append(time.perf_counter() - start)
    return sum(array.nbytes for array in arrays) / min(times)


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(threads=[2], rounds=5)
    arguments.add_argument("--llama-bench", type=Path)
    options = arguments.parse_args()
    each = "ours, genai, llama.cpp"
    print_header(
        "Weights",
        "Prompt",
        f"Prompt, tokens a second: {each}",
        "Speed",
        f"Decoding: {each}",
        "Speed",
        "MiB: ours, genai",
        "Decoding's GB/s of weights, of memory's",
    )
    for threads in options.threads:
        for weights, length in CASES:
            in_new_process(folder_for(weights), threads)  # The memory of compiling is not that of generating.
            prompts, decoding, peaks = race(weights, length, threads, options).T
            cells = [
                (", ".join(f"{x:.0f}" for x in row), f"{row[0] / max(row[1:]):.2f}×") for row in (prompts, decoding)
            ]
            traffic = f"{decoding[0] * bytes_per_token(weights) / 1e9:.1f} of {memory_bandwidth(threads) / 1e9:.1f}"
            print_row(weights, length, *cells[0], *cells[1], f"{peaks[0]:.0f}, {peaks[1]:.0f}", traffic)
        print("\nFirst token, cold and warm: {:.1f} s, {:.1f} s".format(*first_token(folder_for("int4"), threads)))
    print("Error of the logits, ours and ONNX Runtime's: {:.4f}, {:.4f}".format(*logit_errors("int4")))


if __name__ == "__main__":
    main()
