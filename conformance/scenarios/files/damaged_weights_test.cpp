// Whatever reads the weights gives the verdict of `check --deep` on them.

#include "base/random.h"
#include "conformance/cases/seeded_files.h"
#include "conformance/scenarios/files/spelling.h"
#include "diagnose/weight_scan.h"
#include "diagnose/weights.h"
#include "load/check.h"
#include "load/open_model.h"
#include "platform/file.h"
#include "platform/thread_pool.h"

namespace plumb {
namespace {

class DamagedWeights : public FilesTest {
 protected:
  Range bytes_of_tensor(const std::string& model, std::string_view name) const {
    const std::vector<StoredTensor> tensors = must(must(open_model(folder.path(model)))->tensors());
    return std::ranges::find(tensors, name, &StoredTensor::name)->bytes;
  }

  void put(const std::string& name, uint64_t at, const std::string& with) const {
    folder.write(name, file_bytes(folder.path(name)).replace(at, with.size(), with));
  }

  void zero(const std::string& name, Range bytes) const {
    put(name, bytes.begin, std::string(bytes.size(), '\0'));
  }

  void zero_tail(const std::string& name) const {
    const uint64_t size = file_bytes(folder.path(name)).size();
    zero(name, {size * 3 / 4 / 4096 * 4096, size});
  }

  void copy(const std::string& from, const std::string& to) const {
    folder.write(to, file_bytes(folder.path(from)));
  }

  void expect_refused(const std::string& command, const std::string& model,
                      const std::string& code) const {
    SCOPED_TRACE(command);
    const Words before = files();
    const Json deep = plumb_json(words("check --deep " + model)).failure(code);
    EXPECT_EQ(text_of(plumb_json(words(command)).failure(code)), text_of(deep));
    EXPECT_EQ(files(), before);
  }

  void expect_no_finding(const std::string& model) const {
    const Json document = succeed("logits --tokens 1 --out out.npy " + model);
    EXPECT_EQ(text_of(document["findings"]), "[]");
  }

  const std::string f16_nan = "\x01\x7E";
};

TEST_F(DamagedWeights, StopEveryCommand) {
  copy("tiny.gguf", "bad.gguf");
  zero_tail("bad.gguf");
  launch.deadline_seconds = 60;
  for (const std::string command :
       {"run --tokens 1", "chat --chat-template chatml", "logits --tokens 1 --out out",
        "perplexity --tokens 1,2,3,4", "bench --prompt-tokens 1 --steps 1", "golden --out out",
        "trace --out out", "conform", "convert --type q8_0 --out out.gguf",
        "convert --type q40 --out out.m", "repair --out out.gguf",
        "run tiny.gguf --tokens 1 --draft"}) {
    expect_refused(command + " bad.gguf", "bad.gguf", "zeroed-region");
  }
}

// No pass over token 1 would meet it.
TEST_F(DamagedWeights, OneNanInAnUnusedRowIsEnough) {
  put("tiny.gguf", bytes_of_tensor("tiny.gguf", "token_embd.weight").begin + 900 * 144, f16_nan);
  expect_refused("run tiny.gguf --tokens 1", "tiny.gguf", "non-finite-weights");
}

TEST_F(DamagedWeights, AreFoundInEveryFormat) {
  make_tiny_dllama();
  zero_tail("tiny.m");
  expect_refused("run tiny.m --tokens 1", "tiny.m", "zeroed-region");

  copy_fixture(PLUMB_FIXTURES "/models/llama3-bf16", "shards");
  zero_tail("shards/model-00002-of-00003.safetensors");
  expect_refused("run shards --tokens 1", "shards", "zeroed-region");

  // Gemma's norms are computed from the stored ones.
  copy_fixture(PLUMB_FIXTURES "/models/gemma3-bf16", "gemma");
  put("gemma/model.safetensors", bytes_of_tensor("gemma", "model.norm.weight").begin, "\x80\x7F");
  expect_refused("run gemma --tokens 1", "gemma", "non-finite-weights");

  write_sparse(folder.path("big"), spell_gguf(gguf("tiny.gguf"), {.big_endian = true}));
  expect_no_finding("big");
  put("big", bytes_of_tensor("big", "blk.1.attn_q.weight").begin + 36, "\x7E\x01");
  expect_refused("run big --tokens 1", "big", "non-finite-weights");
}

// Sizes that are powers of two make such zeros start with a row, as padding does.
TEST_F(DamagedWeights, AreFoundThoughTheyFollowTheRows) {
  succeed("synth --shape tiny --type f16 --out sound.gguf");
  for (const char* name : {"token_embd.weight", "output_norm.weight", "output.weight"}) {
    copy("sound.gguf", "bad.gguf");
    zero("bad.gguf", bytes_of_tensor("bad.gguf", name));
    expect_refused("run bad.gguf --tokens 1", "bad.gguf", "zeroed-region");
  }

  copy_fixture(PLUMB_FIXTURES "/models/qwen3-bf16", "hf");
  const uint64_t end = bytes_of_tensor("hf", "model.norm.weight").end;
  zero("hf/model-00002-of-00002.safetensors",
       {bytes_of_tensor("hf", "model.layers.1.mlp.up_proj.weight").end - 1024, end});
  expect_refused("run hf --tokens 1", "hf", "zeroed-region");

  const Range output = bytes_of_tensor("sound.gguf", "output.weight");
  zero("sound.gguf", {output.end - output.size() / 4, output.end});
  EXPECT_EQ(succeed("run sound.gguf --tokens 1 --steps 1")["findings"].items().at(0)["code"].text(),
            "zeroed-region");
}

TEST_F(DamagedWeights, OfAProjectorAreFound) {
  must(write_seeded_projector(folder.path("mmproj.gguf"), 256, 0));
  const uint64_t matrix = bytes_of_tensor("mmproj.gguf", "mm.a.mlp.1.weight").begin;
  zero("mmproj.gguf", {matrix + 1000, matrix + 10000});
  const Words command = words("logits tiny.gguf --prompt a --mmproj mmproj.gguf --out out --audio");
  plumb_json(command + Words{PLUMB_FIXTURES "/audio/clip.wav"}).failure("zeroed-region");
}

TEST_F(DamagedWeights, AModelsOwnZerosRaiseNoAlarm) {
  constexpr uint64_t row = 256 / 32 * 18;
  const Range table = bytes_of_tensor("tiny.gguf", "token_embd.weight");
  const Range output = bytes_of_tensor("tiny.gguf", "output.weight");
  const Range up = bytes_of_tensor("tiny.gguf", "blk.2.ffn_up.weight");
  zero("tiny.gguf", {table.begin + 300 * row, table.begin + 500 * row});
  zero("tiny.gguf", {output.end - 100 * row, output.end});
  zero("tiny.gguf", {up.begin + 7 * row, up.begin + 60 * row});
  zero("tiny.gguf", bytes_of_tensor("tiny.gguf", "blk.1.ffn_norm.weight"));
  // A dead row next to those: half of its blocks are zeros, and the rest have a scale of zero.
  zero("tiny.gguf", {up.begin + 60 * row, up.begin + 60 * row + row / 2});
  for (uint64_t at = row / 2; at < row; at += 18)
    put("tiny.gguf", up.begin + 60 * row + at, std::string(2, '\0') + "\x88");
  expect_no_finding("tiny.gguf");
  succeed("check --deep tiny.gguf");
}

TEST_F(DamagedWeights, ADoubtIsOneWarning) {
  zero("tiny.gguf", bytes_of_tensor("tiny.gguf", "blk.2.attn_output.weight"));
  for (const std::string command :
       {"logits --tokens 1", "trace --tokens 1", "convert --type f16"}) {
    const Json findings = succeed(command + " tiny.gguf --out out")["findings"];
    ASSERT_EQ(findings.items().size(), 1U) << command;
    EXPECT_EQ(findings.items()[0]["code"].text(), "zeroed-region");
  }
}

TEST_F(DamagedWeights, TheSparseModelsOfTheLoaderCasesAreNot) {
  for (const bool as_gguf : {true, false}) {
    const Served served = must(
        write_seeded(loader_model(), folder.path("sparse"), as_gguf, tensor_type(TypeId::f32)));
    plumb_json({"run", served.path, "--tokens=1", "--steps=1"}).success();
  }
}

TEST_F(DamagedWeights, TheVerdictIsTheSameForAnyReads) {
  zero_tail("tiny.gguf");
  for (const char* name : {"blk.0.ffn_up.weight", "blk.1.attn_k.weight"}) {
    const uint64_t begin = bytes_of_tensor("tiny.gguf", name).begin;
    zero("tiny.gguf", {begin + 90, begin + 5000});
    for (const uint64_t block : {300, 400}) put("tiny.gguf", begin + block * 18, f16_nan);
  }
  const auto files = must(open_model(folder.path("tiny.gguf")));
  const InspectedModel inspected = inspect_model(*files);
  const auto text = [](const Findings& findings) {
    std::string all;
    for (const Finding& finding : findings) all += text_of(to_json(finding));
    return all;
  };
  const Findings deep = must(check_weights(inspected, {}, {}, 1, ignore_progress)).findings;
  ASSERT_GT(deep.size(), 1U);

  const auto pool = must(ThreadPool::create(3));
  for (const uint64_t longest : {20, 3000, 2'000'000}) {
    WeightScan scan(inspected.tensors, false);
    const SourcePtr source = scan.scanning(inspected.tensors[0].source);
    must(pool->try_run(longest > 3000 ? 9 : 2000, [&](size_t task, size_t /*thread*/) {
      const uint64_t at = random_bits(longest, 2 * task) % source->size();
      std::vector<std::byte> bytes(
          std::min(random_bits(longest, 2 * task + 1) % longest, source->size() - at));
      return source->read_at(at, bytes);
    }));
    Findings found;
    const Finding first = must_fail(scan.finish(found), Code::zeroed_region);
    found.insert(found.begin(), first);
    EXPECT_EQ(text(found), text(deep)) << longest;
  }
}

}  // namespace
}  // namespace plumb
