#include "conformance/scenarios/gpu_faults/faulty_device.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace plumb::gpu_faults {
namespace {

void log_call(int64_t device, const std::string& call, const std::string& detail) {
  static const char* const path = std::getenv("PLUMB_GPU_LOG");
  static std::FILE* const file = path != nullptr ? std::fopen(path, "w") : nullptr;
  if (file == nullptr) return;
  std::fprintf(file, "%d %s %s\n", static_cast<int>(device), call.c_str(), detail.c_str());
}

}  // namespace

std::string setting(const std::string& key) {
  const char* const given = std::getenv("PLUMB_GPU_FAULT");
  const std::string words = std::string(" ") + (given != nullptr ? given : "");
  const size_t at = words.find(" " + key + "=");
  if (at == std::string::npos) return "";
  const size_t start = at + key.size() + 2;
  return words.substr(start, words.find(' ', start) - start);
}

int64_t number(const std::string& key, int64_t otherwise) {
  const std::string text = setting(key);
  return text.empty() ? otherwise : std::stoll(text);
}

bool FaultyDevice::goes_wrong(const std::string& call, const std::string& detail, bool is_picked) {
  log_call(ordinal_, call, detail);
  if (!is_picked || call != setting("call") || !is_target()) return false;
  ++picked_calls_;
  const bool is_due =
      picked_calls_ >= number("first") && picked_calls_ <= number("last", INT64_MAX);
  if (is_due) log_call(ordinal_, "fault", call);
  return is_due;
}

void FaultyDevice::bound(VkBuffer buffer, VkDeviceMemory memory) {
  buffers_[memory] = buffer;
  host_addresses_.erase(buffer);  // Drivers reuse handles.
}

void FaultyDevice::mapped(VkDeviceMemory memory, void* address) {
  host_addresses_[buffers_.at(memory)] = static_cast<uint8_t*>(address);
}

// One end of every copy is mapped and in one piece, so that is where the damage is done.
void FaultyDevice::record_copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to,
                               std::span<const VkBufferCopy> regions) {
  size_t bytes = 0;
  for (const VkBufferCopy& region : regions) bytes += region.size;
  const VkBufferCopy& first = regions.front();
  copies_[commands].push_back(
      host_addresses_.contains(from)
          ? Transfer{{host_addresses_.at(from) + first.srcOffset, bytes}, {{to, first.dstOffset}}}
          : Transfer{{host_addresses_.at(to) + first.dstOffset, bytes}, std::nullopt});
}

void FaultyDevice::submit(VkCommandBuffer commands) {
  for (Transfer copy : copies_[commands]) {
    const std::span<uint8_t> bytes = copy.host_bytes;
    const std::string direction = copy.target ? "to" : "from";
    const bool is_picked = std::cmp_greater(bytes.size(), number("above")) &&
                           (setting("direction").empty() || setting("direction") == direction);
    copy.is_damaged =
        goes_wrong("vkCmdCopyBuffer", direction + ":" + std::to_string(bytes.size()), is_picked);
    copy.overwritten.assign(bytes.begin(), bytes.end());
    if (copy.target) {
      std::swap(copy.overwritten, uploaded_[*copy.target]);
      deliver(copy, last_upload_);
    } else {
      downloads_.push_back(std::move(copy));
    }
  }
}

void FaultyDevice::work_has_ended() {
  for (const Transfer& each : std::exchange(downloads_, {})) deliver(each, last_download_);
}

void FaultyDevice::deliver(const Transfer& transfer, std::vector<uint8_t>& previous) {
  const std::span<uint8_t> bytes = transfer.host_bytes;
  std::vector<uint8_t> stale = std::exchange(previous, {bytes.begin(), bytes.end()});
  if (!transfer.is_damaged) return;
  const std::string damage = setting("damage");
  if (damage == "zeroed") std::ranges::fill(bytes, 0);
  if (damage == "flipped") bytes[bytes.size() / 8 * 4] ^= 1;  // The last bit of a float.
  if (damage == "dropped") stale = transfer.overwritten;
  if (damage == "stale" || damage == "dropped") {
    stale.resize(bytes.size());
    std::ranges::copy(stale, bytes.begin());
  }
}

bool FaultyDevice::compile(std::vector<uint32_t>& constants) {
  std::string listed;
  std::string tiling;
  for (size_t i = 0; i < constants.size(); ++i) {
    listed += std::to_string(constants[i]) + ",";
    if (i >= 8) tiling += std::to_string(constants[i]) + ",";
  }
  log_call(ordinal_, "kernel", listed);
  const int64_t count = std::ssize(constants);
  if (!is_target() || !listed.starts_with(setting("kernel")) ||
      !tiling.starts_with(setting("tiling")) || number("constants", count) != count) {
    return false;
  }
  if (const int64_t id = number("miscompile", count); id < count) ++constants[id];
  return true;
}

bool FaultyDevice::skips_dispatch() {
  log_call(ordinal_, "dispatch", "");
  return ++picked_dispatches_ >= number("skip", INT64_MAX);
}

}  // namespace plumb::gpu_faults
