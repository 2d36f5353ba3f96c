#include <filesystem>

#include "base/strings.h"
#include "conformance/cases/seeded_files.h"
#include "conformance/scenarios/files/spelling.h"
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

  std::string model_layer(const std::string& bytes) const {
    folder.write("store/blobs/sha256-" + sha256_of(bytes), bytes);
    return R"({"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:)" +
           sha256_of(bytes) + R"(", "size": )" + std::to_string(bytes.size()) + "}";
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

TEST_F(Ollama, ThePartsOfASplitModelAreJoinedInAnyOrder) {
  Words parts;
  for (const std::string& path : must(write_shards(folder.path("tiny.gguf"), 3)))
    parts.push_back(model_layer(file_bytes(path)));
  manifest("registry.ollama.ai/library/a/latest", parts[2] + "," + parts[0] + "," + parts[1]);
  EXPECT_EQ(logits_hash("ollama:a"), logits_hash("tiny.gguf"));
  EXPECT_EQ(succeed("check --deep ollama:a")["checksums"].items().size(), 3U);
  manifest("registry.ollama.ai/library/a/latest", parts[0] + "," + parts[1]);
  EXPECT_EQ(refusal("run ollama:a --tokens 1", "missing-shard")["missing_count"].count(), 1U);
}

TEST_F(Ollama, OfSeveralWholeModelsTheLastIsUsedWithAWarning) {
  succeed("synth --shape tiny --type q4_0 --seed 5 --out other.gguf");
  manifest("registry.ollama.ai/library/a/latest",
           model_layer(file_bytes(folder.path("other.gguf"))) + "," + model_layer(model));
  const std::string logits = "logits --tokens 1,2 --out out.npy ";
  const Json result = succeed(logits + "ollama:a");
  EXPECT_EQ(result["logits_hash"].text(), succeed(logits + "tiny.gguf")["logits_hash"].text());
  EXPECT_EQ(result["findings"].items().at(0)["code"].text(), "ambiguous-model");
}

// In manifests-v2 a manifest is a blob, and its tag a link to it.
class OllamaV2 : public Ollama {
 protected:
  std::string add_blob(const std::string& content) const {
    folder.write("store/blobs/sha256-" + sha256_of(content), content);
    return sha256_of(content);
  }

  void tag(const std::string& path, const std::string& hex) const {
    const std::filesystem::path link = folder.path("store/manifests-v2/" + path);
    std::filesystem::create_directories(link.parent_path());
    std::filesystem::remove(link);
    std::filesystem::create_symlink("../../../../blobs/sha256-" + hex, link);
  }

  std::string pulled(const std::string& name) {
    return text_of(succeed("pull ollama:" + name)["path"]);
  }

  std::string usual = R"({"layers": [)" + usual_layers + "]}";
  std::string outdated_layer = layer("model", add_blob(std::string(model.size(), 'x')));
};

TEST_F(OllamaV2, NamesLeadToTheBlobAndComeBeforeTheOlderTree) {
  tag("ollama.com/library/tiny/latest", add_blob(usual));
  tag("registry.test%3A5000/team/tiny/v1", add_blob(usual));
  folder.write("store/manifests-v2/hf.co/Owner/Tiny-GGUF/Q4_0", usual);
  manifest("registry.ollama.ai/library/tiny/latest", outdated_layer);
  tag("ollama.com/library/old/latest", sha256_of("pruned"));
  manifest("registry.ollama.ai/library/old/latest", usual_layers);
  tag("ollama.com/library/gone/latest", sha256_of("pruned"));
  for (const char* name :
       {"tiny", "TINY:latest", "ollama.com/library/tiny", "registry.ollama.ai/library/tiny",
        "registry.test:5000/team/tiny:v1", "hf.co/owner/tiny-gguf:q4_0", "old"}) {
    EXPECT_EQ(pulled(name), folder.path(blob)) << name;
  }
  const Json choices = refusal("pull ollama:gone", "file-not-found")["choices"];
  EXPECT_EQ(comma_list(choices.items(), text_of),
            "ollama:hf.co/Owner/Tiny-GGUF:Q4_0, ollama:old:latest, "
            "ollama:registry.test:5000/team/tiny:v1, ollama:tiny:latest");
}

TEST_F(OllamaV2, AListGivesTheManifestThatOllamaWouldRun) {
  const auto child = [](const std::string& runner, const std::string& hex) {
    return R"({"runner": ")" + runner + R"(", "digest": "sha256:)" + hex + R"("})";
  };
  const auto list = [&](const std::string& children) {
    tag("ollama.com/library/a/latest",
        add_blob(R"({"mediaType": "application/vnd.ollama.manifest.list.v2+json", "manifests": [)" +
                 children + "]}"));
  };
  const std::string right = add_blob(usual);
  const std::string wrong = add_blob(R"({"layers": [)" + outdated_layer + "]}");
  const std::string absent = sha256_of("not pulled");
  for (const std::string& children :
       {child("mlx", wrong) + "," + child("ggml", wrong) + "," + child("llamacpp", right),
        child("llamacpp", absent) + "," + child("ggml", right),
        R"({"runner": "ggml", "layers": [)" + usual_layers + "]}"}) {
    list(children);
    EXPECT_EQ(pulled("a"), folder.path(blob)) << children;
  }
  list(child("llamacpp", absent) + "," + child("ggml", "/../../../tiny.gguf"));
  refusal("pull ollama:a", "file-not-found");
  list(child("llamacpp", right));
  folder.write("store/blobs/sha256-" + right, usual + " ");
  refusal("pull ollama:a", "checksum-mismatch");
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

TEST_F(Ollama, DamageIsReported) {
  manifest("registry.ollama.ai/library/a/latest", usual_layers);
  folder.write(blob, model.substr(0, model.size() - 7));
  EXPECT_EQ(refusal("inspect ollama:a", "truncated-file")["missing_bytes"].count(), 7U);
  folder.write(blob, model.substr(0, model.size() - 7) + "changed");
  refusal("pull ollama:a", "checksum-mismatch");
}

}  // namespace
}  // namespace plumb
