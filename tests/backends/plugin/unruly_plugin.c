/* Backends that misbehave on a call with more than one query. On any other they write their process id and what
 * they were given to the output, and leave its last element unwritten. */

#define _POSIX_C_SOURCE 200809L

#include <attnparity/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static ap_status misbehave(const char* how, ap_message* message) {
  printf("the plugin %s\n", how);
  if (strcmp(how, "crashes") == 0) raise(SIGSEGV);
  if (strcmp(how, "exits") == 0) exit(0);
  while (strcmp(how, "hangs") == 0 || strcmp(how, "stalls") == 0) pause();
  if (strcmp(how, "babbles") == 0) {
    memset(message->text, 0xff, sizeof message->text);
    message->text[0] = '\n';
    return 77;
  }
  snprintf(message->text, sizeof message->text, "one query only");
  return strcmp(how, "refuses") == 0 ? AP_UNSUPPORTED : AP_ERROR;
}

static ap_status forward(const ap_call* call, ap_message* message) {
  if (call->q.shape[2] > 1) return misbehave(call->context, message);
  float* out = call->out.data;
  out[0] = (float)getpid();
  out[1] = (float)call->threads;
  out[2] = (float)call->k.stride_elems[2];
  return AP_OK;
}

static ap_status backward(const ap_call* call, const ap_gradients* gradients, ap_message* message) {
  return call->q.shape[2] > 1 ? misbehave(call->context, message) : AP_OK;
}

const ap_plugin* attnparity_plugin(void) {
  static char names[][8] = {"refuses", "fails", "babbles", "crashes", "exits", "hangs", "stalls"};
  enum { count = sizeof names / sizeof names[0] };
  static ap_backend backends[count];
  static const ap_backend* listed[count];
  static const ap_plugin plugin = {AP_ABI_VERSION, sizeof(ap_plugin), count, listed};
  for (int i = 0; i < count; ++i) {
    backends[i] = (ap_backend){.struct_size = sizeof(ap_backend),
                               .name = names[i],
                               .capabilities = AP_CAN_FP32 | AP_CAN_UNEQUAL_LENGTHS | AP_CAN_STRIDES,
                               .forward = forward,
                               .context = names[i],
                               .backward = backward};
    listed[i] = &backends[i];
  }
  return &plugin;
}
