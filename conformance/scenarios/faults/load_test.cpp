// From a file to a token, while the system fails.

#include "base/hash.h"
#include "cluster/local_placement.h"
#include "conformance/scenarios/faults/models.h"
#include "conformance/scenarios/faults/sweep.h"
#include "conformance/test_support/expect.h"
#include "platform/file.h"
#include "runtime/engine.h"

namespace plumb {
namespace {

class Load : public ModelTest {
 protected:
  Sweep run(const std::string& model, const char* input = "--prompt=ab", int status = 0) const {
    return {folder.path(), command({"run", model, input, "--steps=1", "--threads=2"}), {status}};
  }

  Sweep logits(const std::string& model) const {
    const std::string out = folder.write("logits.npy", "older logits");
    return {folder.path(),
            command({"logits", model, "--prompt=abba", "--out", out, "--threads=2"})};
  }
};

TEST_F(Load, GgufWithFailingFiles) { logits(gguf_model()).fail_input_and_output(); }
TEST_F(Load, DllamaWithFailingFiles) { logits(dllama_model()).fail_input_and_output(); }
TEST_F(Load, HuggingFaceWithFailingFiles) { logits(hugging_face_model()).fail_input_and_output(); }

TEST_F(Load, GgufWithFailingMemory) {
  logits(gguf_model(smallest_model(32, 3))).fail_allocations();
}
TEST_F(Load, DllamaWithFailingMemory) { run(dllama_model()).fail_allocations(); }
TEST_F(Load, HuggingFaceWithFailingMemory) { run(hugging_face_model()).fail_allocations(); }

TEST_F(Load, WithFailingMappingsAndThreads) {
  Sweep sweep = run(gguf_model());
  sweep.fail(Call::map);
  sweep.fail(Call::start_thread);
}

TEST_F(Load, TokenizerThatCannotBeReadIsNotLeftOut) {
  run(dllama_model(), "--tokens=1,2").fail_input_and_output();
  run(hugging_face_model(), "--tokens=1,2").fail_input_and_output();
}

TEST_F(Load, FolderIsSearchedWithFailingMemory) {
  folder.write("models/a name that is too long to be kept in place.txt", "");
  run(folder.path("models"), "--prompt=ab", 1).fail_allocations();
}

TEST_F(Load, FailedReadDoesNotChangeTheVerdictOnADamagedFile) {
  run(damaged_model(), "--prompt=ab", 1).fail_input_and_output();
  const std::string page = folder.write("page.gguf", "<!DOCTYPE html><html>Sign in</html>");
  run(page, "--prompt=ab", 1).fail_input_and_output();
}

TEST_F(Load, GgufShrinks) {
  const std::string model = gguf_model();
  run(model).shrink(model);
  logits(model).shrink(model);
}

TEST_F(Load, DllamaShrinks) {
  const std::string model = dllama_model();
  logits(model).shrink(model);
}

TEST_F(Load, ShardShrinks) {
  const std::string model = hugging_face_model();
  logits(model).shrink(join_path(model, "model-00002-of-00002.safetensors"));
}

// Tokens are printed as they come, so the cuts at writes fall between them.
TEST_F(Load, ModelShrinksBetweenTokens) {
  const std::string model = gguf_model();
  const char* const words[] = {"plumb", "run", model.c_str(), "--prompt=ab", "--steps=8"};
  const auto text_after = [&](const Fault& fault) {
    start_injecting(fault);
    const int status = run_command_line(words);
    const CallTrace trace = stop_injecting();
    EXPECT_EQ(status, 0) << trace.err;
    return trace.out;
  };
  const std::string undisturbed = text_after({});
  EXPECT_EQ(text_after({.call = Call::write, .harm = Harm::cut_file, .at = 0, .cut_path = model}),
            undisturbed);
  EXPECT_EQ(file_bytes(model), "");
}

// No flag asks for several shards, so this is a command of the test's own.
Status hash_logits_of_three_shards(const Options& /*options*/, Console& console) {
  static const Model model = smallest_model();
  PlacementRequest request;
  request.threads = 1;
  request.shares = {1, 1, 1};
  request.memory_limit = UINT32_MAX;
  const Placement placement = TRY(choose_placement(model, request, {3}, console.findings()));
  const auto engine = TRY(Engine::create(model, placement));
  uint64_t hash = 0;
  const TokenId ids[] = {1, 2, 3};
  TRY(engine->evaluate_all(ids, 0, [&](uint64_t /*position*/, std::span<const float> logits) {
    hash = hash_bytes(std::as_bytes(logits), hash);
    return Status();
  }));
  console.set("logits_hash", hash);
  return {};
}

TEST_F(Load, ShardsWithFailingMemoryAndThreads) {
  const Invocation invocation{.command = hash_logits_of_three_shards};
  Sweep sweep(folder.path(), [&] { return run_with_json(invocation); });
  sweep.fail_allocations();
  sweep.fail(Call::map);
  sweep.fail(Call::start_thread);
}

}  // namespace
}  // namespace plumb
