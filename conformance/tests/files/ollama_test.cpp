#include <filesystem>

#include "conformance/tests/files/spelling.h"
#include "hub/checksum.h"

namespace plumb {
namespace {

class Ollama : public FilesTest {
 protected:
  Ollama() {
    launch.variables["OLLAMA_MODELS"] = folder.path("store");
    folder.write(blob, model);
  }

  std::string layer(const std::string& kind, const std::string& hex) const {
    return R"({"mediaType": "application/vnd.ollama.image.)" + kind + R"(", "digest": "sha256:)" +
           hex + R"(", "size": )" + std::to_string(model.size()) + "}";
  }

  void manifest(const std::string& path, const std::string& layers) const {
    folder.write("store/manifests/" + path, R"({"schemaVersion": 2, "layers": [)" + layers + "]}");
  }

  std::string model = file_bytes(folder.path("tiny.gguf"));
  std::string digest = sha256_of(model);
  std::string blob = "store/blobs/sha256-" + digest;
  std::string usual_layers = layer("template", sha256_of("")) + "," + layer("model", digest);
};

TEST_F(Ollama, NamesLeadToTheBlob) {
  const std::pair<const char*, const char*> names[] = {
      {"tiny", "registry.ollama.ai/library/tiny/latest"},
      {"tiny3.2:1b-q4_K_M", "registry.ollama.ai/library/tiny3.2/1b-q4_K_M"},
      {"Someone/tiny:V1", "registry.ollama.ai/someone/tiny/v1"},
      {"hf.co/Owner/Tiny-GGUF:Q4_0", "hf.co/Owner/Tiny-GGUF/Q4_0"},
      {"registry.test:5000/team/tiny", "registry.test:5000/team/tiny/latest"},
  };
  for (const auto& [name, path] : names) {
    manifest(path, usual_layers);
    EXPECT_EQ(succeed(std::string("pull ollama:") + name)["path"].text(), folder.path(blob));
  }
  const Json choices = refusal("pull ollama:tiny:9b", "file-not-found")["choices"];
  ASSERT_EQ(choices.items().size(), std::size(names));
  for (const Json& choice : choices.items()) succeed("inspect " + text_of(choice));

  std::filesystem::rename(folder.path(blob), folder.path("store/blobs/sha256:" + digest));
  std::filesystem::create_directory(home.path(".ollama"));
  std::filesystem::rename(folder.path("store"), home.path(".ollama/models"));
  refusal("pull ollama:tiny", "file-not-found");
  launch.variables["OLLAMA_MODELS"] = std::nullopt;
  EXPECT_EQ(logits_hash("ollama:tiny"), logits_hash("tiny.gguf"));
}

TEST_F(Ollama, BadNamesAndManifestsStayInTheStore) {
  for (const std::string name : {"", "a:", "/a", "../../a", "a:..", "a/b/c/d", "a//b", "a\\b"}) {
    refusal("inspect ollama:" + name, "bad-usage");
  }
  const std::pair<std::string, const char*> manifests[] = {
      {layer("model", "/../../../tiny.gguf"), "bad-metadata"},
      {layer("model", sha256_of("other")), "file-not-found"},
      {layer("tensor", digest), "unsupported-feature"},
      {"", "not-a-model"},
      {"{", "bad-metadata"},
  };
  for (const auto& [layers, code] : manifests) {
    manifest("registry.ollama.ai/library/a/latest", layers);
    refusal("inspect ollama:a", code);
  }
}

TEST_F(Ollama, DamageAndAdaptersAreReported) {
  manifest("registry.ollama.ai/library/a/latest", usual_layers + "," + layer("adapter", digest));
  EXPECT_TRUE(contains(text_of(succeed("inspect ollama:a")["findings"]), "adapter"));
  folder.write(blob, model.substr(0, model.size() - 7));
  EXPECT_EQ(refusal("inspect ollama:a", "truncated-file")["missing_bytes"].count(), 7U);
  folder.write(blob, model.substr(0, model.size() - 7) + "changed");
  refusal("pull ollama:a", "checksum-mismatch");
}

}  // namespace
}  // namespace plumb
