// `convert` and `repair`, while the system fails.

#include <filesystem>

#include "conformance/scenarios/faults/models.h"
#include "conformance/scenarios/faults/sweep.h"

namespace plumb {
namespace {

class Convert : public ModelTest {
 protected:
  Sweep convert(const std::string& model, const char* name) const {
    return {folder.path(),
            command({"convert", model, "--type=q4_0", "--out", folder.path(name), "--threads=2"})};
  }

  void write_older_outputs() const {
    folder.write("out.gguf", "an older file");
    // Only a model's own tokenizer is replaced. Its last token is another.
    std::filesystem::rename(dllama_model(), folder.path("out.m"));
    std::string tokenizer = file_bytes(folder.path("in.t"));
    tokenizer.back() ^= 1;
    folder.write("out.t", tokenizer);
  }

  // Its embedding is shared out between threads.
  std::string wide_model() const { return gguf_model(smallest_model(256)); }
};

TEST_F(Convert, ToGgufWithFailingFiles) {
  write_older_outputs();
  convert(wide_model(), "out.gguf").fail_input_and_output();
  convert(dllama_model(), "new.gguf").fail_input_and_output();
}

TEST_F(Convert, FromHuggingFaceWithFailingFiles) {
  convert(hugging_face_model(), "new.gguf").fail_input_and_output();
}

TEST_F(Convert, ToDllamaWithFailingFiles) {
  write_older_outputs();
  convert(gguf_model(), "out.m").fail_input_and_output();
  convert(gguf_model(), "new.m").fail_input_and_output();
}

TEST_F(Convert, ToGgufWithFailingMemory) {
  write_older_outputs();
  Sweep sweep = convert(wide_model(), "out.gguf");
  sweep.fail_allocations();
  sweep.fail(Call::start_thread);
}

TEST_F(Convert, ToDllamaWithFailingMemory) {
  write_older_outputs();
  convert(gguf_model(), "out.m").fail_allocations();
}

TEST_F(Convert, ModelShrinks) {
  write_older_outputs();
  const std::string model = wide_model();
  convert(model, "out.gguf").shrink(model);
  convert(model, "out.m").shrink(model);
}

class Mend : public ModelTest {
 protected:
  Sweep repair(const std::string& model, int status = 0) const {
    const std::string out = folder.write("out.gguf", "an older file");
    return {folder.path(), command({"repair", model, "--out", out}), {status}};
  }

  std::string version_2_model() const {
    std::string bytes = file_bytes(gguf_model());
    bytes[4] = 2;
    return folder.write("in.gguf", bytes);
  }
};

TEST_F(Mend, WithFailingFiles) { repair(version_2_model()).fail_input_and_output(); }
TEST_F(Mend, WithFailingMemory) { repair(version_2_model()).fail_allocations(); }
TEST_F(Mend, RefusalWithFailingFiles) { repair(damaged_model(), 1).fail_input_and_output(); }

TEST_F(Mend, ModelShrinks) {
  const std::string model = version_2_model();
  // With no older output, whose read would come before the model is opened.
  Sweep(folder.path(), command({"repair", model, "--out", folder.path("out.gguf")})).shrink(model);
}

}  // namespace
}  // namespace plumb
