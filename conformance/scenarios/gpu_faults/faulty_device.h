#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

// What the layer does to a logical device. PLUMB_GPU_FAULT holds words of the form KEY=VALUE:
//
//   call=NAME          the call that goes wrong, such as vkCmdCopyBuffer, which counts when it runs
//   device=N           only on the Nth logical device of the process
//   first=N last=N     only from, and up to, the Nth of the calls that the other words pick
//   result=N           the VkResult of a call that has one
//   damage=KIND        of a copy: dropped, zeroed, stale or flipped
//   direction=to|from  only copies to the device, or from it
//   above=BYTES        only larger copies
//   kernel=A,B,        only kernels whose specialization constants start so
//   tiling=A,B,        only products whose constants go on so, after the 8 of the tensor type
//   constants=N        only kernels that have so many
//   skip=N             in addition, the dispatches of those kernels do nothing, from the Nth on
//   miscompile=N       in addition, their constant with this id is one too large
//   nudge=WORD         push constants with these 32 bits are one larger: a float's last bit
//   discrete=1         every device calls itself a discrete GPU
//
// Each call is added to the file PLUMB_GPU_LOG, as a line "DEVICE CALL DETAIL".
namespace plumb::gpu_faults {

std::string setting(const std::string& key);
int64_t number(const std::string& key, int64_t otherwise = 0);

class FaultyDevice {
 public:
  explicit FaultyDevice(int64_t ordinal) : ordinal_(ordinal) {}

  // Logs a call, and says whether it is one that goes wrong.
  bool goes_wrong(const std::string& call, const std::string& detail = "", bool is_picked = true);

  void bound(VkBuffer buffer, VkDeviceMemory memory);
  void mapped(VkDeviceMemory memory, void* address);

  // A command buffer may run many times, so its copies go wrong when it is submitted.
  void begin(VkCommandBuffer commands) { copies_[commands].clear(); }
  void record_copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to,
                   std::span<const VkBufferCopy> regions);
  void submit(VkCommandBuffer commands);
  void work_has_ended();

  // True if the settings pick this kernel. One that is to be miscompiled gets other constants.
  bool compile(std::vector<uint32_t>& constants);
  bool skips_dispatch();  // Of a kernel that was picked.

 private:
  struct Transfer {
    std::span<uint8_t> host_bytes;
    std::optional<std::pair<VkBuffer, VkDeviceSize>> target;  // Of an upload.
    bool is_damaged = false;
    std::vector<uint8_t> overwritten = {};  // What stays at the other end if it is dropped.
  };

  bool is_target() const { return number("device", ordinal_) == ordinal_; }
  static void deliver(const Transfer& transfer, std::vector<uint8_t>& previous);

  int64_t ordinal_;
  int64_t picked_calls_ = 0;
  int64_t picked_dispatches_ = 0;
  std::map<VkDeviceMemory, VkBuffer> buffers_;
  std::map<VkBuffer, uint8_t*> host_addresses_;
  std::map<VkCommandBuffer, std::vector<Transfer>> copies_;
  std::map<std::pair<VkBuffer, VkDeviceSize>, std::vector<uint8_t>> uploaded_;
  std::vector<Transfer> downloads_;  // Whose bytes have not arrived yet.
  std::vector<uint8_t> last_upload_;
  std::vector<uint8_t> last_download_;
};

}  // namespace plumb::gpu_faults
