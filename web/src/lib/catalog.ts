import { queryOptions } from "@tanstack/react-query";
import { api } from "./api";

export interface Model {
  name: string;
  model: string;
  display_name: string | null;
  description: string | null;
  supports_thinking: boolean;
  supports_reasoning_effort: boolean;
}

export interface Agent {
  name: string;
  assistant_id: string;
  description: string | null;
  soul: string | null;
  model: string | null;
  tool_groups: string[] | null;
  skills: string[] | null;
  shared: boolean;
  editable: boolean;
}

export interface Skill {
  name: string;
  description: string;
  category: string;
  enabled: boolean;
  editable: boolean;
}

export const modelsQuery = queryOptions({
  queryKey: ["models"],
  queryFn: async () => (await api.get<{ models: Model[] }>("/models")).models,
});

export const agentsQuery = queryOptions({
  queryKey: ["agents"],
  queryFn: async () => (await api.get<{ agents: Agent[] }>("/agents")).agents,
});

export const skillsQuery = queryOptions({
  queryKey: ["skills"],
  queryFn: () => api.get<{ skills: Skill[]; problems: { path: string; error: string }[] }>("/skills"),
});
