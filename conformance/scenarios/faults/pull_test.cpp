// `pull` from a mock hub, while this side's system fails.

#include "conformance/scenarios/faults/sweep.h"
#include "hub/tests/pull_fixture.h"

namespace plumb {
namespace {

class Fetch : public PullTest {
 protected:
  Fetch() {
    hub.files = {{"config.json", R"({"model_type": "llama"})"},
                 {"model.safetensors", noise(3000, 1)}};
    // So that a header that gets lost on the way shows.
    set("HF_TOKEN", "SECRET");
    hub.tamper = [](const MockRequest& request, MockReply& reply) {
      const bool needs_token = request.path.find("acme/tiny") != std::string::npos;
      if (needs_token && request.header("authorization").empty()) reply = {.status = 401};
    };
    plain.answer([this](const MockRequest& request) {
      return file_reply(request, content, {{"ETag", '"' + std::to_string(content.size()) + '"'}});
    });
  }

  Sweep sweep(const std::string& model) const {
    return {home.path(), command({"pull", model}), {.downloads = true}};
  }

  const std::string name = "hf:acme/tiny";
  std::string content = noise(3000, 2);
  MockServer plain;
  const std::string url = plain.url("/model.gguf");
};

TEST_F(Fetch, FromHubWithFailingFiles) { sweep(name).fail_input_and_output(); }
TEST_F(Fetch, FromUrlWithFailingFiles) { sweep(url).fail_input_and_output(); }
TEST_F(Fetch, FromUrlWithFailingMemory) { sweep(url).fail_allocations(); }

TEST_F(Fetch, FromHubWithFailingMemory) {
  hub.files = {{"model.gguf", content}};
  sweep(name + "/model.gguf").fail_allocations();
}

TEST_F(Fetch, UpdateFromHubKeepsTheOlderCopy) {
  must(pull(name));
  hub.commit = std::string(40, 'b');
  hub.files["model.safetensors"] = noise(3000, 3);
  sweep(name).fail_input_and_output();
}

TEST_F(Fetch, UpdateFromUrlKeepsTheOlderCopy) {
  must(pull(url));
  content = noise(4000, 3);
  sweep(url).fail_input_and_output();
}

TEST_F(Fetch, CopyThatCannotBeReadIsNotCalledMissing) {
  must(pull(name));
  must(pull(url));
  set("HF_HUB_OFFLINE", "1");
  sweep(name).fail_input_and_output();
  sweep(url).fail_input_and_output();
}

}  // namespace
}  // namespace plumb
