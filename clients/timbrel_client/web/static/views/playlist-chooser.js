// Controls to select, create, rename and delete playlists.

import { useState } from "../vendor/hooks.js";
import { html, Select, useApp } from "./components.js";
import { NameForm } from "./name-form.js";

export function PlaylistChooser() {
  const { router, playlists, inputTracker } = useApp();
  const [formProps, setFormProps] = useState(null);
  const [selection, saved] = [playlists.selection.value, playlists.saved.value];
  const closeForm = () => setFormProps(null);
  if (formProps) return html`<${NameForm} ...${formProps} onCancel=${closeForm} />`;

  const others = playlists.summaries.value.filter(({ id }) => String(id) !== String(selection.id));
  const choices = [...others, selection].sort((a, b) => a.name.localeCompare(b.name));
  const openPlaylist = (id) => {
    const { name } = choices.find((choice) => String(choice.id) === id);
    router.navigate({ view: "playlist", id, name });
  };
  const showCreateForm = (tracks) =>
    setFormProps({
      label: "Name of the new playlist",
      getButtonText: () => "Create",
      onSubmit: async (name) => (await playlists.createPlaylist(name, tracks)) && closeForm(),
    });
  const showRenameForm = () =>
    setFormProps({
      label: "New name",
      initialName: selection.name,
      getButtonText: () => "Rename",
      onSubmit: async (name) =>
        (name === selection.name || (await playlists.renamePlaylist(name))) && closeForm(),
    });
  // After the first click of a double click, another playlist is open.
  const deletePlaylist = (event) =>
    inputTracker.isRepeatedClick(event) || playlists.deletePlaylist();
  const entries = playlists.entries.value;
  const renderButton = (text, onClick, disabled = false) =>
    html`<button class="link" disabled=${disabled} onClick=${onClick}>${text}</button>`;
  const copyOrClearButton = saved?.automatic
    ? renderButton("Copy", () => showCreateForm(playlists.tracks.value))
    : renderButton("Clear", () => playlists.removeEntries(entries), !entries.length);
  return html`<div class="bar">
    <${Select} class="grow" label="Playlist" value=${String(selection.id)} onSelect=${openPlaylist}
      options=${choices.map(({ id, name }) => [String(id), name])} />
    <div class="links">
      ${renderButton("New", () => showCreateForm([]))}
      ${renderButton("Rename", showRenameForm, !playlists.isLoaded.value)}
      ${copyOrClearButton}
      ${renderButton("Delete", deletePlaylist, !saved)}
    </div>
  </div>`;
}
