/* Any state topic opens or is refused with a cure, and PostgreSQL's bookmark in it can be stored again. */
#include "../unit/state_support.h"
#include "source/postgres/adapter.h"

static void reopen_bookmark(cdc_bytes bytes)
{
    Cdcpg__Bookmark *stored = cdcpg__bookmark__unpack(nullptr, bytes.size, bytes.data);
    cdc_buffer packed = {};
    cdc_pg pg = {};

    if (stored == nullptr)
        return;
    pg.observations = cdc_pg_observations_new();
    cdc_pg_observations_unpack(pg.observations, stored->observations, stored->n_observations);
    for (size_t i = 0; i < stored->n_cuts; i++)
        cdc_pg_add_cut(&pg, stored->cuts[i]);
    pg.stream.reached = stored->lsn;
    pg.stream.unseen.earlier = stored->unseen_xid;
    cdc_pg_bookmark(&pg, &packed);

    Cdcpg__Bookmark *again = cdcpg__bookmark__unpack(nullptr, packed.size, packed.data);
    if (again == nullptr || again->lsn != stored->lsn || again->unseen_xid != stored->unseen_xid ||
        again->n_cuts != stored->n_cuts)
        abort();
    for (size_t i = 0; i < stored->n_cuts; i++)
        if (cdc_pg_cut_sees(again->cuts[i], again->unseen_xid) !=
            cdc_pg_cut_sees(stored->cuts[i], stored->unseen_xid))
            abort();
    cdcpg__bookmark__free_unpacked(again, nullptr);
    cdcpg__bookmark__free_unpacked(stored, nullptr);
    cdc_pg_observations_free(pg.observations);
    cdc_pg_stream_free(&pg.stream);
    cdc_buffer_free(&packed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cdc_state state = {};
    cdc_error error = {};

    if (!apply_records(&state, (cdc_bytes){data, size}, &error) && error.hint[0] == 0)
        abort();
    if (state.position != nullptr)
        reopen_bookmark(cdc_stored_bytes(state.position->bookmark));
    cdc_state_free(&state);
    return 0;
}
