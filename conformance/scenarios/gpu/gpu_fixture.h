#pragma once

#include "cluster/start.h"
#include "conformance/test_support/program.h"

namespace plumb {

std::string shader_cache_folder();  // Of all tests, since lavapipe compiles slowly.
std::optional<std::string> why_no_gpu();

// A ProgramTest that needs vulkan:0, whatever that is.
template <class Base>
class WithGpu : public Base {
 protected:
  void SetUp() override {
    if (const std::optional<std::string> reason = why_no_gpu()) GTEST_SKIP() << *reason;
    Base::SetUp();
  }

 private:
  ScopedVariable shaders_{"MESA_SHADER_CACHE_DIR", shader_cache_folder()};
};

class GpuTest : public WithGpu<ProgramTest> {
 protected:
  // For runs in this process, which then self-tests its devices and loads its shaders only once.
  // vulkan:0 is opened for each share; with the shares given, nothing is measured.
  PlacementRequest on_gpus(const std::vector<double>& shares, Split split = Split::rows) const;

 private:
  ScopedVariable caches_{"XDG_CACHE_HOME", home.path(".cache")};
  DeviceRequest devices_;
};

// The names of all the small models.
std::vector<std::string> gpu_fixtures();

std::vector<TokenId> some_tokens(const Model& model, size_t count);

// Of every position. The context is just long enough, unless the request has one.
Result<std::vector<float>> all_logits(const Model& model, PlacementRequest request, size_t tokens);

}  // namespace plumb
