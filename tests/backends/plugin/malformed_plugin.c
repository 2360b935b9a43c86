/* A plugin with the one defect that the environment variable DEFECT names. */

#include <attnparity/plugin.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static ap_status forward(const ap_call* call, ap_message* message) { return AP_ERROR; }

static int has(const char* defect) { return strcmp(getenv("DEFECT"), defect) == 0; }

const ap_plugin* attnparity_plugin(void) {
  static ap_backend backend = {
      .struct_size = sizeof(ap_backend), .name = "kernel", .capabilities = AP_CAN_FP32, .forward = forward};
  static const ap_backend* backends[] = {&backend, &backend};
  static ap_plugin plugin = {AP_ABI_VERSION, sizeof(ap_plugin), 1, backends};
  if (has("aborts")) abort();
  if (has("version")) plugin.abi_version = AP_ABI_VERSION + 1;
  if (has("plugin size")) plugin.struct_size = 0;
  if (has("empty")) plugin.backend_count = 0;
  if (has("twice")) plugin.backend_count = 2;
  if (has("null backend")) backends[0] = NULL;
  if (has("backend size")) backend.struct_size = offsetof(ap_backend, forward);
  if (has("name")) backend.name = "a,b";
  if (has("renamed")) backend.name = "other";
  if (has("device")) backend.device = 9;
  if (has("forward")) backend.forward = NULL;
  if (has("profile")) backend.profile = "fusde";
  if (has("profile file")) backend.profile = "kernel.json";
  return has("null") ? NULL : &plugin;
}
