#include "runtime/placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "platform/cpu.h"
#include "platform/memory.h"
#include "runtime/forward.h"

namespace plumb {
namespace {

constexpr uint64_t default_batch = 512;
constexpr uint64_t default_context = 4096;

uint64_t saturated_product(uint64_t a, uint64_t b) {
  constexpr uint64_t ceiling = uint64_t{1} << 62;  // Leaves room to add a few of these.
  return std::min(checked_multiply(a, b).value_or(ceiling), ceiling);
}

Result<uint64_t> choose_context(const Shape& shape, const PlacementRequest& request, JobSize job,
                                Findings& warnings) {
  const uint64_t whole_job = job.required + std::min(job.optional, shape.context);
  const uint64_t context =
      request.context.value_or(std::min(shape.context, std::max(default_context, whole_job)));
  if (job.required > context) {
    return failure(
        Code::context_overflow, "the input is longer than the context",
        {{"tokens", job.required}, {"context", context}, {"model_context", shape.context}},
        job.required <= shape.context
            ? fmt::format("use --ctx {} or more", job.required)
            : "shorten the input: the model was not trained for this length");
  }
  if (context > shape.context) {
    warnings.push_back(warning(Code::context_overflow,
                               "the context is longer than the model was trained for",
                               {{"context", context}, {"model_context", shape.context}},
                               "expect poor output past the model's own context"));
  }
  return context;
}

Status check_memory(const Model& model, const Placement& placement, uint64_t budget) {
  const uint64_t weights = model.weight_bytes();
  const uint64_t cache = cache_bytes(model.shape, placement);
  // The device needs up to as much again, for normed and quantized copies.
  const uint64_t working =
      saturated_product(2 * placement.shares.size(),
                        ForwardPass::buffer_bytes(model.shape, placement.tokens_per_pass()));
  const uint64_t needed = weights + cache + working;
  if (needed <= budget) return {};
  return failure(
      Code::insufficient_memory,
      fmt::format("the model needs {}, and {} is available", format_byte_size(needed),
                  format_byte_size(budget)),
      {{"needed_bytes", needed},
       {"budget_bytes", budget},
       {"weight_bytes", weights},
       {"cache_bytes", cache},
       {"working_bytes", working}},
      weights < budget ? "lower --ctx or --batch" : "use a smaller model or tensor type");
}

}  // namespace

std::string_view split_name(Split split) { return split == Split::rows ? "rows" : "layers"; }

Result<Placement> choose_placement(const Model& model, const PlacementRequest& request, JobSize job,
                                   Findings& warnings) {
  Placement placement;
  placement.isa = TRY(cpu::choose_isa(request.isa));
  placement.context = TRY(choose_context(model.shape, request, job, warnings));
  placement.threads = request.threads ? *request.threads : usable_cores();
  placement.batch = request.batch.value_or(default_batch);
  placement.precision = request.precision;
  placement.cache_type = request.cache_type.value_or(
      request.precision == Precision::exact ? CacheType::f32 : CacheType::f16);
  placement.shares = request.shares;
  placement.split = request.split;
  if (const auto budget = request.memory_limit ? request.memory_limit : available_memory()) {
    TRY(check_memory(model, placement, *budget));
  }
  return placement;
}

uint64_t cache_bytes(const Shape& shape, const Placement& placement) {
  const CacheShape layer{
      {0, shape.kv_heads}, shape.head_size, placement.context, placement.cache_type};
  return saturated_product(shape.layers, layer.bytes());
}

Json to_json(const Placement& placement) {
  return Json::Object{{"nodes", 1},
                      {"split", split_name(placement.split)},
                      {"devices", Json::Array(placement.shares.size(), "cpu")},
                      {"isa", placement.isa.name},
                      {"threads", placement.threads},
                      {"batch", placement.batch},
                      {"ctx", placement.context},
                      {"precision", precision_name(placement.precision)},
                      {"cache_type", cache_type_name(placement.cache_type)}};
}

}  // namespace plumb
